-- The default that an attached table gave a new column is not the value of the root's older rows.
-- @publisher
CREATE TABLE m(id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
CREATE TABLE m1 PARTITION OF m FOR VALUES FROM (0) TO (100);
CREATE TABLE m2(LIKE m INCLUDING ALL);
INSERT INTO m VALUES (1, 1);
CREATE PUBLICATION p FOR TABLE m WITH (publish_via_partition_root);
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE m ADD w int;
ALTER TABLE m2 ADD w int DEFAULT 7;
ALTER TABLE m ATTACH PARTITION m2 FOR VALUES FROM (100) TO (200);
COMMIT;
-- @same
