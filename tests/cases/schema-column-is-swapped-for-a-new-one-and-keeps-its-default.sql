-- The backfill names the columns as neither the last reading nor the next does.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v int NOT NULL DEFAULT 0, w text);
INSERT INTO t VALUES (1,10,'a'),(2,20,'b');
COMMENT ON COLUMN t.v IS 'dollars';
-- @start
-- @wait
-- @publisher
ALTER TABLE t ADD v2 bigint;
UPDATE t SET v2=v*100;
ALTER TABLE t RENAME v TO v_old;
ALTER TABLE t RENAME v2 TO v;
-- @same
-- @schema
