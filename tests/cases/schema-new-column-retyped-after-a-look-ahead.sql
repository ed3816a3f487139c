-- A refused row makes apply read ahead. So the first that it hears of the column is a type that it has yet to give it.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v int CONSTRAINT small CHECK (v < 10));
INSERT INTO t VALUES (1, 1);
-- @start
-- @same
-- @publisher
BEGIN;
ALTER TABLE t ADD c varchar(20);
INSERT INTO t VALUES (2, 2, 'short');
COMMIT;
BEGIN;
LOCK t;
SELECT pg_sleep(1);
ALTER TABLE t DROP CONSTRAINT small;
INSERT INTO t VALUES (3, 30);
ALTER TABLE t ALTER c TYPE text COLLATE "C";
INSERT INTO t VALUES (4, 4, 'long');
COMMIT;
-- @same
-- @schema
