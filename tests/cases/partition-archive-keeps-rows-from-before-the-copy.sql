-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (10);
CREATE INDEX ON t (v);
INSERT INTO t VALUES (1, 'a');
CREATE PUBLICATION p FOR TABLE t WITH (publish = 'insert, update');
-- @start
-- @wait
-- @publisher
BEGIN;
CREATE TABLE t2 PARTITION OF t FOR VALUES FROM (10) TO (20);
INSERT INTO t VALUES (11, 'b'), (12, 'c');
UPDATE t SET v = 'd' WHERE id = 11;
DELETE FROM t WHERE id = 11;
COMMIT;
-- @expect
SELECT id, v FROM t ORDER BY id
-- > 1|a
-- > 11|d
-- > 12|c
-- @kill
-- @publisher
CREATE TABLE t3 PARTITION OF t FOR VALUES FROM (20) TO (30);
INSERT INTO t VALUES (21, 'e');
ALTER TABLE t ADD n int DEFAULT 7;
INSERT INTO t VALUES (22, 'f', 8);
DELETE FROM t3;
INSERT INTO t VALUES (22, 'again', 9);
-- This one comes with rows, of which the stream has only the change.
CREATE TABLE t4 (LIKE t INCLUDING ALL);
INSERT INTO t4 VALUES (31, 'g'), (32, 'h');
ALTER TABLE t ATTACH PARTITION t4 FOR VALUES FROM (30) TO (40);
UPDATE t SET v = 'i' WHERE id = 31;
-- @start
-- @expect
SELECT * FROM t WHERE id > 20 ORDER BY id
-- > 21|e|7
-- > 22|again|9
-- > 31|i|7
-- > 32|h|7
-- @same
SELECT tablename, count(*) FROM pg_indexes WHERE tablename ~ '^t[1-4]$' GROUP BY 1
-- @kill
-- @publisher
-- The stream cannot tell which column this row had, so the partition is only copied.
CREATE TABLE t5 PARTITION OF t FOR VALUES FROM (40) TO (50);
INSERT INTO t VALUES (41, 'j');
ALTER TABLE t RENAME v TO w;
-- @start
-- @same
SELECT * FROM t WHERE id > 40
