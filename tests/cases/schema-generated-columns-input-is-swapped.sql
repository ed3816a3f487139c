-- The expression must stay with the old column.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, a int, g int GENERATED ALWAYS AS (a*2) STORED);
INSERT INTO t VALUES (1,1);
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE t ADD a2 int;
UPDATE t SET a2=a*100;
ALTER TABLE t RENAME a TO a_old;
ALTER TABLE t RENAME a2 TO a;
COMMIT;
INSERT INTO t(id,a,a_old) VALUES (2,500,5);
-- @same
-- @schema
