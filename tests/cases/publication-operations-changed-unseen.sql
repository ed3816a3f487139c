-- Deletes go unpublished for a moment. The subscriber's table still counts as a mirror, so it must end up equal.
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
-- @same
