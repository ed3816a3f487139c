-- One transaction writes under a column's name, and then gives that name to a column which it adds.
-- @publisher
CREATE TABLE added(id int PRIMARY KEY, a text);
CREATE TABLE renamed(LIKE added INCLUDING ALL);
CREATE TABLE dropped(LIKE added INCLUDING ALL);
CREATE TABLE shifted(LIKE added INCLUDING ALL);
SELECT format('INSERT INTO %I VALUES (1, ''one'')', tablename) FROM pg_tables WHERE schemaname = 'public' \gexec
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE added ADD x text;
UPDATE added SET x = upper(a);
ALTER TABLE added RENAME x TO x_old;
ALTER TABLE added ADD x text;
COMMIT;
-- @same
-- @publisher
BEGIN;
ALTER TABLE renamed RENAME a TO b;
INSERT INTO renamed VALUES (3, 'three');
ALTER TABLE renamed RENAME b TO b_old;
ALTER TABLE renamed ADD b text;
COMMIT;
-- @same
-- @publisher
BEGIN;
ALTER TABLE dropped RENAME a TO b;
INSERT INTO dropped VALUES (3, 'three');
ALTER TABLE dropped DROP b;
ALTER TABLE dropped ADD b text;
COMMIT;
-- @same
-- @publisher
BEGIN;
ALTER TABLE shifted ADD x int, ADD y text;
UPDATE shifted SET x = 7, y = 'why';
ALTER TABLE shifted DROP x;
ALTER TABLE shifted RENAME y TO x;
ALTER TABLE shifted ADD y text;
COMMIT;
-- @same
