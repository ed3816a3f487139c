-- The replica role switches off the trigger behind a deferrable constraint. A swap passes, and a duplicate does not.
-- @both
CREATE TABLE t(id int PRIMARY KEY, place int UNIQUE DEFERRABLE);
-- @publisher
INSERT INTO t VALUES (1, 1), (2, 2);
-- @start
-- @wait
-- @publisher
UPDATE t SET place = 3 - place;
-- @same
-- @subscriber
INSERT INTO t VALUES (100, 3);
-- @publisher
INSERT INTO t VALUES (3, 3);
-- @stops public.t deferrable
-- @subscriber
DELETE FROM t WHERE id = 100;
-- @cli 0 resume s
-- @same
