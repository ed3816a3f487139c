-- The stream has seen writes to a table before it is attached, or detached. What follows goes by its new place.
-- @publisher
CREATE TABLE m(id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
CREATE TABLE m1 PARTITION OF m FOR VALUES FROM (0) TO (100);
CREATE TABLE m2(LIKE m INCLUDING ALL);
CREATE PUBLICATION p FOR TABLE m WITH (publish_via_partition_root);
-- @start
-- @same
-- @publisher
INSERT INTO m VALUES (1, 1);
INSERT INTO m2 VALUES (101, 1);
ALTER TABLE m ATTACH PARTITION m2 FOR VALUES FROM (100) TO (200);
INSERT INTO m VALUES (102, 2);
-- @same
-- @publisher
INSERT INTO m VALUES (103, 3);
-- @same
-- @publisher
ALTER TABLE m DETACH PARTITION m1;
-- @same
-- @publisher
INSERT INTO m1 VALUES (2, 2);
-- @same
