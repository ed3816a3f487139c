-- PostgreSQL 14 sends no new relation message after ALTER SCHEMA ... RENAME.
-- @publisher
CREATE SCHEMA a;
CREATE TABLE a.t(id int PRIMARY KEY);
-- @start
-- @wait
-- @publisher
INSERT INTO a.t VALUES (1);
-- @wait
-- @publisher
ALTER SCHEMA a RENAME TO b;
-- @wait
-- @load 3
INSERT INTO b.t VALUES (floor(random() * 2e9)) ON CONFLICT DO NOTHING;
-- @always
SELECT count(*) = 1 FROM pg_tables WHERE (schemaname, tablename) = ('b', 't');
-- @join
-- @same
