-- Partitions share their parent's topic if it has the key. Otherwise one's tombstone could remove another's row.
-- @topics
-- @mapping
[[table]]
sources = "*.*"
partitions = "merge"
-- @publisher
CREATE TABLE ev(id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE ev_0 PARTITION OF ev FOR VALUES FROM (0) TO (10);
CREATE TABLE ev_1 PARTITION OF ev FOR VALUES FROM (10) TO (20);
INSERT INTO ev VALUES (1), (11);
-- @start
-- @latest public.ev
-- > {"id":11} r{"id":11}
-- > {"id":1} r{"id":1}
-- @publisher
CREATE TABLE loose(id int NOT NULL, day int) PARTITION BY LIST (day);
CREATE TABLE loose_0 PARTITION OF loose (PRIMARY KEY (id)) FOR VALUES IN (0);
CREATE TABLE loose_1 PARTITION OF loose (PRIMARY KEY (id)) FOR VALUES IN (1);
-- @stops their keys could collide
-- @cli 1 check
-- > could collide
-- @kill
-- @topics
disjoint_keys = true
-- @start
-- @wait
