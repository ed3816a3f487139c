-- The row comes before the reading that finds them.
-- @subscription
schema = "all"
on_drop = "drop"
-- @publisher
CREATE TABLE r(k int PRIMARY KEY) PARTITION BY RANGE(k);
CREATE TABLE r1 PARTITION OF r FOR VALUES FROM (0) TO (10);
CREATE TABLE rd PARTITION OF r DEFAULT;
INSERT INTO r VALUES(1);
CREATE PUBLICATION p FOR TABLE r WITH (publish_via_partition_root);
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE r DETACH PARTITION r1;
ALTER TABLE r ATTACH PARTITION r1 FOR VALUES FROM (0) TO (12);
COMMIT;
INSERT INTO r VALUES(11);
-- @wait
-- @same
SELECT tableoid::regclass,* FROM r
