-- An unlogged table is outside ALL TABLES, and a bulk load may make a table unlogged only for a moment.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY);
INSERT INTO t VALUES (1);
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE t SET UNLOGGED;
INSERT INTO t VALUES (2);
ALTER TABLE t SET LOGGED;
COMMIT;
-- @same
