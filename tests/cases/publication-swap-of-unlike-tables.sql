-- Two tables with different columns trade names.
-- @publisher
CREATE TABLE a(id int PRIMARY KEY, v text);
CREATE TABLE b(code text PRIMARY KEY, n int);
INSERT INTO a VALUES (1, 'one');
INSERT INTO b VALUES ('two', 2);
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE a RENAME TO spare; ALTER TABLE b RENAME TO a; ALTER TABLE spare RENAME TO b;
COMMIT;
-- @same
