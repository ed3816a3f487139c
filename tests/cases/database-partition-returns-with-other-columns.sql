-- It is altered by itself, while it is detached.
-- @subscription
schema = "all"
on_drop = "drop"
-- @publisher
CREATE TABLE r(id int, k int, v text, n int, PRIMARY KEY(id,k)) PARTITION BY RANGE(k);
CREATE TABLE r1 PARTITION OF r FOR VALUES FROM (0) TO (10);
CREATE TABLE r2 PARTITION OF r FOR VALUES FROM (10) TO (20);
INSERT INTO r SELECT g, g%20, 'v'||g FROM generate_series(1,40) g;
CREATE PUBLICATION p FOR TABLE r WITH (publish_via_partition_root);
-- @start
-- @wait
-- @publisher
ALTER TABLE r DETACH PARTITION r2;
ALTER TABLE r ADD w int, DROP v, ALTER n TYPE bigint;
-- @same
-- @publisher
ALTER TABLE r2 ADD w int, DROP v, ALTER n TYPE bigint;
ALTER TABLE r ATTACH PARTITION r2 FOR VALUES FROM (10) TO (20);
-- @same
-- @schema
