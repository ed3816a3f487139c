-- A partition is published by itself for as long as it is detached.
-- @subscription
schema = "all"
on_drop = "drop"
-- @publisher
CREATE TABLE r(id int, k int, v text, PRIMARY KEY(id,k)) PARTITION BY RANGE(k);
CREATE TABLE r1 PARTITION OF r FOR VALUES FROM (0) TO (10);
CREATE TABLE r2 PARTITION OF r FOR VALUES FROM (10) TO (20);
INSERT INTO r SELECT g, g%20, 'v'||g FROM generate_series(1,40) g;
CREATE TABLE n(v text, k int NOT NULL, id int NOT NULL, PRIMARY KEY(id,k));
INSERT INTO n SELECT 'n'||g, 20+g%10, g FROM generate_series(100,120) g;
CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root);
-- @start
-- @wait
-- @publisher
ALTER TABLE r ATTACH PARTITION n FOR VALUES FROM (20) TO (30);
INSERT INTO r VALUES(1,21,'a');
-- @same
-- @schema
-- @publisher
ALTER TABLE r DETACH PARTITION n;
UPDATE n SET v='z';
-- @same
-- @schema
-- @publisher
BEGIN;
CREATE TABLE r2n(LIKE r INCLUDING ALL);
INSERT INTO r2n SELECT * FROM r2 WHERE id>20;
ALTER TABLE r DETACH PARTITION r2;
ALTER TABLE r2 RENAME TO r2o;
ALTER TABLE r2n RENAME TO r2;
ALTER TABLE r ATTACH PARTITION r2 FOR VALUES FROM (10) TO (20);
COMMIT;
-- @same
-- @schema
