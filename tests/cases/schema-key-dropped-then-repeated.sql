-- The stream tells of the new identity, but not that the key has gone, before a row repeats that key.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 1);
-- @start
-- @same
-- @publisher
BEGIN;
ALTER TABLE t DROP CONSTRAINT t_pkey, REPLICA IDENTITY FULL;
INSERT INTO t VALUES (1, 2);
COMMIT;
-- @same
