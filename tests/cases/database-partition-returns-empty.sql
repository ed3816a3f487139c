-- An empty partition causes no snapshot, and the rows that the subscriber kept of it must not show again.
-- @subscription
schema = "all"
-- @publisher
CREATE TABLE r(id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE r1 PARTITION OF r FOR VALUES FROM (0) TO (10);
CREATE TABLE r2 PARTITION OF r FOR VALUES FROM (10) TO (20);
INSERT INTO r VALUES (1), (11);
CREATE PUBLICATION p FOR TABLE r WITH (publish_via_partition_root);
-- @start
-- @wait
-- @publisher
ALTER TABLE r DETACH PARTITION r2;
-- @wait
-- @publisher
TRUNCATE r2;
ALTER TABLE r ATTACH PARTITION r2 FOR VALUES FROM (10) TO (20);
-- @schema
-- @same
