-- An unlogged table is outside ALL TABLES, and a bulk load may make a table unlogged only for a moment.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY);
CREATE TABLE toasted(id int PRIMARY KEY, v text);
CREATE TABLE emptied(id int PRIMARY KEY);
CREATE TABLE vacuumed(id int PRIMARY KEY);
CREATE TABLE reloaded(id int PRIMARY KEY);
SELECT format('INSERT INTO %I VALUES (1)', tablename) FROM pg_tables WHERE schemaname = 'public' \gexec
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE t SET UNLOGGED;
INSERT INTO t VALUES (2);
ALTER TABLE t SET LOGGED;
COMMIT;
-- @same
-- @kill
-- @publisher
TRUNCATE reloaded;
SELECT format('ALTER TABLE %I SET UNLOGGED', tablename) FROM pg_tables WHERE schemaname = 'public' \gexec
DELETE FROM emptied;
INSERT INTO toasted VALUES (2);
INSERT INTO vacuumed VALUES (2);
INSERT INTO reloaded VALUES (2);
SELECT format('ALTER TABLE %I SET LOGGED', tablename) FROM pg_tables WHERE schemaname = 'public' \gexec
VACUUM FULL vacuumed;
-- @start
-- @same
