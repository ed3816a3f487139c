-- A subtransaction has a higher id than its transaction, so the row that follows the rewrite looks like the oldest.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v int);
CREATE TABLE fresh(id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 1), (2, 2);
-- @start
-- @wait
-- @publisher
BEGIN;
INSERT INTO fresh VALUES (1, 1);
SAVEPOINT nested;
ALTER TABLE t ALTER v TYPE bigint USING v * 100;
ALTER TABLE fresh ALTER v TYPE bigint USING v * 100;
RELEASE nested;
INSERT INTO t VALUES (3, 300);
INSERT INTO fresh VALUES (3, 300);
COMMIT;
-- @same
