-- @publisher
CREATE TABLE t(id int PRIMARY KEY, email text) PARTITION BY RANGE (id);
CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (10);
-- @mapping
unlisted = "copy"
[[table]]
source = "t"
[table.columns]
email = "sha256(email)"
-- @start
-- @wait
-- @kill
-- @publisher
CREATE TABLE t2 PARTITION OF t FOR VALUES FROM (10) TO (20);
INSERT INTO t VALUES (11, 'secret');
ALTER TABLE t DETACH PARTITION t2;
ALTER TABLE t2 ADD archived_at timestamptz;
-- @start
-- @stops public.t2 which the mapping masks
-- @subscriber
DO $$ BEGIN ASSERT to_regclass('t2') IS NULL; END $$;
