-- Each leaf is a table of its own. One that is created or attached joins, and one that is detached keeps its rows.
-- @publisher
CREATE TABLE m(id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
CREATE TABLE m1 PARTITION OF m FOR VALUES FROM (0) TO (100);
CREATE TABLE m2 PARTITION OF m FOR VALUES FROM (100) TO (200);
CREATE TABLE m4(v int, id int PRIMARY KEY);
INSERT INTO m VALUES (1, 1), (2, 2), (101, 3);
INSERT INTO m4 VALUES (4, 301);
CREATE PUBLICATION p FOR TABLE m;
-- @start
-- @same
-- @publisher
UPDATE m SET id = 150 WHERE id = 1;
CREATE TABLE m3 PARTITION OF m FOR VALUES FROM (200) TO (300);
INSERT INTO m4 VALUES (5, 303);
ALTER TABLE m ATTACH PARTITION m4 FOR VALUES FROM (300) TO (400);
INSERT INTO m VALUES (201, 5), (302, 6);
TRUNCATE m1;
ALTER TABLE m DETACH PARTITION m2;
-- @before 15
-- @wait
-- @any
-- @publisher
DELETE FROM m2;
-- @same
-- @publisher
UPDATE m SET v = 0;
-- @same
-- @expect
TABLE m2;
-- > 101|3
-- > 150|1
