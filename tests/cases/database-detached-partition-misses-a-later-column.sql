-- The new column reaches the log before the reading that shows the detach.
-- @subscription
schema = "all"
-- @publisher
CREATE TABLE sale(id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (0) TO (10);
CREATE TABLE sale_2 PARTITION OF sale FOR VALUES FROM (10) TO (20);
INSERT INTO sale VALUES (1, 7), (11, 8);
CREATE PUBLICATION p FOR TABLE sale WITH (publish_via_partition_root);
-- @start
-- @wait
-- @publisher
ALTER TABLE sale DETACH PARTITION sale_1;
ALTER TABLE sale ADD n int DEFAULT 3;
INSERT INTO sale VALUES (12);
-- @same
-- @schema
