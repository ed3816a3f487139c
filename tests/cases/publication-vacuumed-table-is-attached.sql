-- The rows that the stream brings take the room that VACUUM made at the start of the file.
-- @publisher
CREATE TABLE m(id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
CREATE TABLE m1 PARTITION OF m FOR VALUES FROM (0) TO (100);
CREATE TABLE m2(LIKE m INCLUDING ALL);
INSERT INTO m VALUES (1, 1);
CREATE PUBLICATION p FOR TABLE m WITH (publish_via_partition_root);
INSERT INTO m2 SELECT n, 1 FROM generate_series(1000, 2999) n;
UPDATE m2 SET v = 2;
-- @start
-- @wait
-- @kill
-- @publisher
VACUUM m2;
ALTER TABLE m ATTACH PARTITION m2 FOR VALUES FROM (1000) TO (10000);
INSERT INTO m SELECT n, 1 FROM generate_series(5000, 5499) n;
-- @start
-- @same
