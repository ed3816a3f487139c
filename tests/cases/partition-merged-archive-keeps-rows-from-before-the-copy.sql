-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (10);
INSERT INTO t VALUES (1, 'a');
-- @mapping
[[table]]
source = "t"
partitions = "merge"
[table.columns]
v = "upper(v)"
[table.on]
delete = "skip"
truncate = "skip"
-- @start
-- @wait
-- @kill
-- @publisher
CREATE TABLE t2 PARTITION OF t FOR VALUES FROM (10) TO (20);
INSERT INTO t VALUES (11, 'b'), (12, 'c');
DELETE FROM t WHERE id = 11;
-- @start
-- @expect
SELECT id, v FROM t ORDER BY id
-- > 1|A
-- > 11|B
-- > 12|C
-- @cli 0 pause s
-- @publisher
CREATE TABLE t3 PARTITION OF t FOR VALUES FROM (20) TO (30);
INSERT INTO t VALUES (21, 'd');
-- @logged t3
-- @publisher
DROP TABLE t3;
-- @cli 0 resume s
-- @expect
SELECT v FROM t WHERE id = 21
-- > D
