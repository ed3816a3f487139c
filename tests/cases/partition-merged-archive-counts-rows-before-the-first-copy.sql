-- This archive takes deletes, so only the rows of a partition that went are missing from it.
-- @mapping
[[table]]
source = "t"
partitions = "merge"
on = { truncate = "skip" }
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE t0 PARTITION OF t FOR VALUES FROM (0) TO (10);
-- @start
-- @wait
-- @kill
-- @publisher
CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (10) TO (20);
INSERT INTO t VALUES (11, 'a'), (12, 'b');
DELETE FROM t WHERE id = 11;
-- @start
-- @expect
SELECT id FROM t;
-- > 12
-- @kill
-- @publisher
CREATE TABLE t2 PARTITION OF t FOR VALUES FROM (20) TO (30);
INSERT INTO t VALUES (21, 'c');
DROP TABLE t2;
-- @start
-- @stops the archive may lack rows of public.t2: 1 of its rows
