-- The new column takes the name of one that the backfill still had.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v int NOT NULL DEFAULT 0, w text);
INSERT INTO t VALUES (1,10,'a'),(2,20,'b');
CREATE INDEX tv ON t(v);
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE t ADD v2 text;
UPDATE t SET v2=v*100;
ALTER TABLE t DROP v;
ALTER TABLE t RENAME v2 TO v;
COMMIT;
-- @same
-- @schema
