-- The reading that apply looks ahead to shows a detach that came after both.
-- @subscription
schema = "all"
-- @publisher
CREATE TABLE sale(id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (0) TO (10);
CREATE TABLE sale_2 PARTITION OF sale FOR VALUES FROM (10) TO (20);
INSERT INTO sale(id) VALUES (1), (11);
CREATE PUBLICATION p FOR TABLE sale WITH (publish_via_partition_root);
-- @start
-- @wait
-- @kill
-- @publisher
ALTER TABLE sale ADD n int DEFAULT 3;
INSERT INTO sale(id) VALUES (2), (12);
-- @publisher
ALTER TABLE sale DETACH PARTITION sale_1;
-- @start
-- @same
-- @schema
