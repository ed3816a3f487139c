-- The twin has both tables before the swap.
-- @subscription
schema = "all"
on_drop = "drop"
-- @publisher
CREATE TABLE t(id int PRIMARY KEY,v text);
INSERT INTO t VALUES(1,'a'),(2,'b');
CREATE PUBLICATION p FOR TABLE t;
-- @start
-- @wait
-- @publisher
CREATE TABLE t_new(id int PRIMARY KEY,v text);
INSERT INTO t_new SELECT * FROM t;
-- @wait
-- @publisher
BEGIN;
ALTER TABLE t RENAME TO t_old;
ALTER TABLE t_new RENAME TO t;
ALTER PUBLICATION p SET TABLE t;
COMMIT;
-- @same
-- @publisher
DROP TABLE t_old;
-- @wait
-- @schema
