-- Deletes go unpublished for a moment, between two readings of the catalog. Only a comparison can find that.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY);
INSERT INTO t VALUES (1), (2);
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER PUBLICATION p SET (publish = 'insert');
DELETE FROM t WHERE id = 1;
ALTER PUBLICATION p SET (publish = 'insert, update, delete, truncate');
COMMIT;
-- @cli 3 verify s
-- @cli 0 verify s --repair
-- @same
