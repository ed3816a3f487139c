-- The first partition's copy renames the column in all, and a partition's key cannot be dropped by itself.
-- @subscription
schema = "all"
-- @publisher
CREATE TABLE sale(id int PRIMARY KEY, total int, UNIQUE (id, total)) PARTITION BY RANGE (id);
CREATE TABLE sale_low PARTITION OF sale FOR VALUES FROM (0) TO (10);
CREATE TABLE sale_high PARTITION OF sale FOR VALUES FROM (10) TO (20);
INSERT INTO sale VALUES (1, 1), (11, 1);
-- @start
-- @wait
-- @kill
-- @publisher
ALTER INDEX sale_high_id_total_key RENAME TO renamed;
-- @cli 0 resync s --yes
-- @start
-- @same
-- @kill
-- @publisher
ALTER TABLE sale RENAME total TO amount;
-- @cli 0 resync s --yes
-- @start
-- @same
-- @schema
