-- A later transaction writes over the catalog's traces of the rewrite, which then looks like VACUUM FULL.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v int);
CREATE PUBLICATION p FOR TABLE t;
-- @start
-- @wait
-- @kill
-- @publisher
BEGIN;
INSERT INTO t VALUES (1, 1), (2, 2);
ALTER TABLE t ALTER v TYPE int USING v * 100;
COMMIT;
ALTER TABLE t ALTER v SET NOT NULL, ADD CHECK (v > 0);
-- @start
-- @same
