-- While it is a partition, a table's truncate is not streamed under its own name.
-- @publisher
CREATE TABLE m(id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE t(LIKE m INCLUDING ALL);
INSERT INTO t VALUES (1, 'one');
CREATE PUBLICATION p FOR TABLE m, t WITH (publish_via_partition_root);
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE m ATTACH PARTITION t FOR VALUES FROM (0) TO (100);
TRUNCATE t;
ALTER TABLE m DETACH PARTITION t;
COMMIT;
-- @same
