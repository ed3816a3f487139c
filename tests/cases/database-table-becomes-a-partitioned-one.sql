-- The old table is the first partition of a root that takes its name.
-- @subscription
schema = "all"
on_drop = "drop"
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, k int NOT NULL, v text);
INSERT INTO t SELECT g,g,'v' FROM generate_series(1,9) g;
CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root);
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE t RENAME TO t0;
CREATE TABLE t(id int PRIMARY KEY,k int NOT NULL,v text) PARTITION BY RANGE(id);
ALTER TABLE t ATTACH PARTITION t0 FOR VALUES FROM (0) TO (10);
CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (10) TO (20);
COMMIT;
INSERT INTO t VALUES(11,1,'n');
-- @same
-- @schema
