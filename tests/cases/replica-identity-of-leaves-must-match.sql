-- The leaf logs only its key, and the root labels that a whole row: its other columns would pass for NULL.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE leaf PARTITION OF t DEFAULT;
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t VALUES (1, 'a'), (2, 'b');
CREATE PUBLICATION p FOR TABLE t WITH (publish_via_partition_root);
-- @start
-- @stops leaf identity
