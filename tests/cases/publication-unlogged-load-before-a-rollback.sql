-- A grant that is rolled back overwrites the catalog's record of which command made the table's file.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY);
-- @start
-- @wait
-- @kill
-- @publisher
BEGIN;
TRUNCATE t;
INSERT INTO t VALUES (1);
ALTER TABLE t SET UNLOGGED;
INSERT INTO t VALUES (2);
ALTER TABLE t SET LOGGED;
COMMIT;
BEGIN;
GRANT SELECT ON t TO public;
ROLLBACK;
-- @start
-- @same
