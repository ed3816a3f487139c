-- A partition made while streaming has the default identity, whatever its root's is.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE early PARTITION OF t FOR VALUES FROM (0) TO (10);
ALTER TABLE t REPLICA IDENTITY FULL;
ALTER TABLE early REPLICA IDENTITY FULL;
CREATE PUBLICATION p FOR TABLE t WITH (publish_via_partition_root);
-- @start
-- @wait
-- @publisher
CREATE TABLE late PARTITION OF t DEFAULT;
INSERT INTO t VALUES (11, 'a'), (12, 'b');
DELETE FROM t WHERE id = 11;
-- @stops identity
