-- What the subscriber kept of it is stale.
-- @subscription
schema = "all"
on_drop = "drop"
-- @publisher
CREATE TABLE r(id int, k int, v text, PRIMARY KEY(id,k)) PARTITION BY RANGE(k);
CREATE TABLE r1 PARTITION OF r FOR VALUES FROM (0) TO (10);
CREATE TABLE r2 PARTITION OF r FOR VALUES FROM (10) TO (20);
INSERT INTO r SELECT g, g%20, 'v'||g FROM generate_series(1,40) g;
CREATE PUBLICATION p FOR TABLE r WITH (publish_via_partition_root);
-- @start
-- @wait
-- @publisher
ALTER TABLE r DETACH PARTITION r2;
-- @wait
-- @publisher
UPDATE r2 SET k=k+10;
ALTER TABLE r ATTACH PARTITION r2 FOR VALUES FROM (20) TO (30);
-- @same
