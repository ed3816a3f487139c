-- An unlogged table is outside ALL TABLES, and a bulk load may make a table unlogged only for a moment.
-- To the catalog that looks like VACUUM FULL, so only a comparison can find it.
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
-- @cli 3 verify s
-- @cli 0 verify s --repair
-- @same
