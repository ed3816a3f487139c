-- Neither a wider key nor a dropped partition stops it, and a resync then removes the old keys.
-- @subscription
on_doubt = "continue"
-- @topics
format = "json"
-- @publisher
CREATE TABLE t(id int PRIMARY KEY);
CREATE TABLE ev(id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE ev_0 PARTITION OF ev FOR VALUES FROM (0) TO (10);
CREATE TABLE ev_1 PARTITION OF ev FOR VALUES FROM (10) TO (20);
INSERT INTO t VALUES (1), (2);
INSERT INTO ev VALUES (1), (11);
CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root);
-- @start
-- @wait
-- @publisher
ALTER TABLE t ALTER id TYPE bigint;
DROP TABLE ev_0;
INSERT INTO t VALUES (3000000000);
-- @wait
-- @cli 0 status
-- > in doubt   public.ev
-- > public.t:
-- @cli 3 verify s ev
-- > 1 extra, such as {"id":1}
-- @cli 0 resync s t --yes --where id=2
-- @wait
-- @cli 0 status --json
-- > "doubt":"
-- @cli 0 verify s --repair
-- @latest public.t
-- > {"id":1} r{"id":1}
-- > {"id":2} r{"id":2}
-- > {"id":3000000000} r{"id":3000000000}
-- @latest public.ev
-- > {"id":11} r{"id":11}
