-- The services are down while a new partition loses a row, and then for the whole life of another.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE t0 PARTITION OF t FOR VALUES FROM (0) TO (10);
INSERT INTO t VALUES (1, 'a');
CREATE PUBLICATION p FOR ALL TABLES WITH (publish = 'insert');
-- @start
-- @wait
-- @kill
-- @publisher
CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (10) TO (20);
INSERT INTO t VALUES (11, 'b'), (12, 'c');
DELETE FROM t WHERE id = 11;
-- @start
-- @stops the archive may lack rows of public.t1: 1 of its rows walrace tail
-- @cli 0 resume s
-- @wait
-- @kill
-- @publisher
CREATE TABLE t2 PARTITION OF t FOR VALUES FROM (20) TO (30);
INSERT INTO t VALUES (21, 'd'), (22, 'e');
DROP TABLE t2;
-- @start
-- @stops the archive may lack rows of public.t2: 2 of its rows
-- @cli 0 resume s
-- @wait
-- @kill
-- @publisher
CREATE TABLE empty PARTITION OF t FOR VALUES FROM (20) TO (30);
CREATE TABLE t3 PARTITION OF t FOR VALUES FROM (30) TO (40);
INSERT INTO t VALUES (31, 'f');
CREATE TABLE scratch(LIKE t);
INSERT INTO scratch VALUES (32, 'g');
DROP TABLE empty, scratch;
-- @start
-- @expect
SELECT id FROM t ORDER BY id;
-- > 1
-- > 12
-- > 31
