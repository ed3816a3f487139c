-- A setting that shows in the catalog does not cover for another that was switched off and on, nor does a name.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 1);
CREATE PUBLICATION p FOR TABLE t WITH (publish = 'insert, update, delete');
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER PUBLICATION p SET (publish = 'insert');
UPDATE t SET v = 2;
ALTER PUBLICATION p SET (publish = 'insert, update');
COMMIT;
-- @stops public.t altered
-- @cli 0 resync s t --yes
-- @same
-- @from 18
-- @kill
-- @publisher
ALTER PUBLICATION p RENAME TO away;
UPDATE t SET v = 3;
ALTER PUBLICATION away RENAME TO p;
-- @start
-- @stops public.t altered
