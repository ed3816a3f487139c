-- A partition is built, filled and attached in one transaction, and the next one adds a column to the root.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (10);
INSERT INTO t VALUES (1, 1);
CREATE PUBLICATION p FOR TABLE t WITH (publish_via_partition_root);
-- @start
-- @wait
-- @kill
-- @publisher
BEGIN;
CREATE TABLE t2 (LIKE t INCLUDING ALL);
INSERT INTO t2 VALUES (11, 1), (12, 2);
ALTER TABLE t ATTACH PARTITION t2 FOR VALUES FROM (10) TO (20);
COMMIT;
ALTER TABLE t ADD note text;
-- @start
-- @same
