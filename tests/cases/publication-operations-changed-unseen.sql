-- Deletes go unpublished for a moment, between two readings of the catalog. That is also how an archive is made, so
-- even a mirror asks. A change that shows in the catalog is no doubt.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY);
INSERT INTO t VALUES (1), (2);
-- @start
-- @wait
-- @publisher
ALTER PUBLICATION p SET (publish_via_partition_root);
-- @same
-- @publisher
BEGIN;
ALTER PUBLICATION p SET (publish = 'insert');
DELETE FROM t WHERE id = 1;
ALTER PUBLICATION p SET (publish = 'insert, update, delete, truncate');
COMMIT;
-- @stops public.t altered
-- @cli 0 resync s t --yes
-- @same
