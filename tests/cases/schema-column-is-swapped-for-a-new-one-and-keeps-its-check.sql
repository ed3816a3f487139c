-- The backfill names the columns as neither the last reading nor the next does.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v int CHECK (v<100));
INSERT INTO t VALUES (1,10);
-- @start
-- @wait
-- @publisher
ALTER TABLE t ADD v2 int;
UPDATE t SET v2=v*100;
ALTER TABLE t RENAME v TO v_old;
ALTER TABLE t RENAME v2 TO v;
-- @same
-- @schema
