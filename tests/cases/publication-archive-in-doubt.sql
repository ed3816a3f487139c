-- A table that is no mirror is never reconciled unasked, and neither answer to the question deletes a row.
-- @publisher
CREATE TABLE m(id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE m1 PARTITION OF m FOR VALUES FROM (0) TO (100);
CREATE TABLE m2 PARTITION OF m FOR VALUES FROM (100) TO (200);
CREATE TABLE m3(id int PRIMARY KEY);
INSERT INTO m VALUES (1), (101);
INSERT INTO m3 VALUES (201);
CREATE PUBLICATION p FOR TABLE m WITH (publish = 'insert, update', publish_via_partition_root);
-- @start
-- @wait
-- @publisher
DROP TABLE m1;
-- @stops detached resume resync
-- @cli 0 resume s
-- @wait
-- @publisher
ALTER TABLE m ATTACH PARTITION m3 FOR VALUES FROM (200) TO (300);
-- @stops attached
-- @cli 0 resync s m --yes
-- @expect
TABLE m;
-- > 1
-- > 101
-- > 201
