-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v text) PARTITION BY LIST (id);
CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
INSERT INTO t VALUES (1, 'ab');
-- @subscription
schema = "all"
-- @start
-- @schema
-- @subscriber
CREATE TABLE mine PARTITION OF t FOR VALUES IN (9);
INSERT INTO t VALUES (9, 'abcdefgh');
-- @publisher
ALTER TABLE t ALTER v TYPE varchar(3);
-- @stops take that table from its parent
-- @subscriber
DO $$ BEGIN ASSERT (SELECT v FROM mine) = 'abcdefgh'; END $$;
