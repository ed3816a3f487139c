-- The partition can be attached only once the root has the column.
-- @subscription
schema = "all"
-- @publisher
CREATE TABLE sale(id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (0) TO (10);
CREATE TABLE sale_2 PARTITION OF sale FOR VALUES FROM (10) TO (20);
INSERT INTO sale(id) VALUES (1), (11);
CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root);
-- @start
-- @wait
-- @kill
-- @publisher
ALTER TABLE sale ADD note text;
CREATE TABLE sale_3 PARTITION OF sale FOR VALUES FROM (20) TO (30);
INSERT INTO sale VALUES (21);
-- @cli 0 resync s --yes
-- @start
-- @same
-- @schema
