-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (10);
INSERT INTO t VALUES (1, 'a');
CREATE PUBLICATION p FOR TABLE t WITH (publish = 'insert');
-- @start
-- @wait
-- @subscriber
CREATE TABLE t2(id int PRIMARY KEY, v text);
INSERT INTO t2 VALUES (11, 'own');
-- @publisher
BEGIN; CREATE TABLE t2 PARTITION OF t FOR VALUES FROM (10) TO (20); INSERT INTO t VALUES (11, 'b'); COMMIT;
-- @stops public.t2 has rows already
-- @subscriber
DO $$ BEGIN ASSERT (SELECT v = 'own' FROM t2); END $$;
