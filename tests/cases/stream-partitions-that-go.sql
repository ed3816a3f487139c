-- A dropped partition's keys are extra in its parent's topic. One that is detached could come to share a key.
-- @topics
topic_config = { "cleanup.policy" = "compact" }
-- @mapping
[[table]]
source = "ev"
partitions = "merge"
-- @publisher
CREATE TABLE ev(id int PRIMARY KEY) PARTITION BY LIST (id);
CREATE TABLE ev_1 PARTITION OF ev FOR VALUES IN (1);
CREATE TABLE ev_2 PARTITION OF ev FOR VALUES IN (2);
CREATE TABLE ev_3 PARTITION OF ev FOR VALUES IN (3);
INSERT INTO ev VALUES (1), (2), (3);
-- @start
-- @wait
-- @publisher
DROP TABLE ev_1;
-- @wait
-- @cli 0 status
-- > public.ev_1 has gone
-- @cli 3 verify s
-- > 1 extra
-- > from public.ev_3
-- @cli 0 verify s --repair
-- @latest public.ev
-- > {"id":2} r{"id":2}
-- > {"id":3} r{"id":3}
-- @publisher
DROP TABLE ev_2;
-- @wait
-- @publisher
TRUNCATE ev;
CREATE TABLE ev_4 PARTITION OF ev FOR VALUES IN (4);
-- @latest public.ev
-- @publisher
ALTER TABLE ev DETACH PARTITION ev_3;
-- @stops their keys could collide
