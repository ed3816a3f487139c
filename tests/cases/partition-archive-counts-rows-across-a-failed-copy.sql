-- The new partition loses a row while its first copy is refused.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE t0 PARTITION OF t FOR VALUES FROM (0) TO (10);
CREATE PUBLICATION p FOR ALL TABLES WITH (publish = 'insert');
-- @start
-- @wait
-- @subscriber
CREATE TABLE t1(id int PRIMARY KEY);
INSERT INTO t1 VALUES (19);
-- @publisher
CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (10) TO (20);
INSERT INTO t VALUES (11);
-- @stops public.t1 cannot be copied
-- @publisher
INSERT INTO t VALUES (12);
DELETE FROM t WHERE id = 11;
-- @kill
-- @subscriber
DROP TABLE t1;
-- @start
-- @stops the archive may lack rows of public.t1: 1 of its rows
