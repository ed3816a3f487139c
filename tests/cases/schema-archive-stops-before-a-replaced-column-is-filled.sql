-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v int);
CREATE TABLE plain(id int PRIMARY KEY, a int, b int);
INSERT INTO t VALUES (1, 1);
CREATE PUBLICATION p FOR ALL TABLES WITH (publish = 'insert, update');
-- @start
-- @wait
-- @kill
-- @publisher
INSERT INTO plain VALUES (1, 1, 1);
ALTER TABLE plain DROP b;
-- @start
-- @wait
-- @kill
-- @publisher
-- None of this leaves it open which column a row had.
ALTER TABLE plain ADD c int;
INSERT INTO plain VALUES (2, 2, 2);
-- @start
-- @wait
-- @publisher
BEGIN; ALTER TABLE plain ADD d int; UPDATE plain SET d = c; ALTER TABLE plain DROP c; COMMIT;
-- @same
SELECT id, a, d FROM plain
-- @publisher
BEGIN; ALTER TABLE t DROP v; ALTER TABLE t ADD v int; UPDATE t SET v = 100; COMMIT;
-- @stops public.t more than once
-- @cli 0 resume s
-- @expect
SELECT dropped_2_v, v FROM t
-- > 1|100
