-- An archive has rows that the publisher's later constraints need not admit, and keeps a dropped partition.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, code int) PARTITION BY RANGE (id);
CREATE TABLE t_1 PARTITION OF t FOR VALUES FROM (0) TO (10);
CREATE TABLE t_2 PARTITION OF t FOR VALUES FROM (10) TO (20);
CREATE TABLE u(id int PRIMARY KEY, code int);
INSERT INTO t VALUES (1, 1), (11, 1);
INSERT INTO u VALUES (1, 1);
CREATE PUBLICATION p FOR TABLE t, u WITH (publish = 'insert, update');
-- @subscription
on_drop = "drop"
-- @start
-- @wait
-- @publisher
DROP TABLE t_1;
CREATE UNIQUE INDEX ON u(code);
-- @wait
-- @publisher
DELETE FROM u;
INSERT INTO u VALUES (2, 1);
-- @expect
SELECT (SELECT count(*) FROM t), (SELECT count(*) FROM u);
-- > 2|2
