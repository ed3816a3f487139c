-- After a reset a topic may lack deletes, so it waits for a resync. An archive's keys get no tombstones.
-- @topics
-- @mapping
unlisted = "copy"
[[table]]
source = "kept"
on.delete = "skip"
-- @publisher
CREATE TABLE t(id int PRIMARY KEY);
CREATE TABLE kept(id int PRIMARY KEY);
INSERT INTO t VALUES (1), (2);
INSERT INTO kept VALUES (1);
-- @start
-- @wait
-- @kill
-- @publisher
DELETE FROM t WHERE id = 2;
DELETE FROM kept;
-- @cli 0 reset p --yes
-- @start
-- @stops may lack changes resync
-- @cli 0 resync s --yes
-- @records public.t
-- > {"id":1} r{"id":1}
-- > {"id":2} r{"id":2}
-- > {"id":1} r{"id":1}
-- > {"id":2} -
-- @records public.kept
-- > {"id":1} r{"id":1}
