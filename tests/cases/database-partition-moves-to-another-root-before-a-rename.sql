-- The old root's rename must not reach the partition that it has lost.
-- @subscription
schema = "all"
-- @publisher
CREATE TABLE sale(id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (0) TO (10);
CREATE TABLE sale_2 PARTITION OF sale FOR VALUES FROM (10) TO (20);
INSERT INTO sale(id) VALUES (1), (11);
CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root);
-- @start
-- @wait
-- @publisher
CREATE TABLE archive(LIKE sale INCLUDING ALL) PARTITION BY RANGE (id);
ALTER TABLE sale DETACH PARTITION sale_1;
ALTER TABLE archive ATTACH PARTITION sale_1 FOR VALUES FROM (0) TO (10);
ALTER TABLE sale RENAME v TO w;
UPDATE archive SET v = 1;
UPDATE sale SET w = 2;
-- @same
-- @schema
