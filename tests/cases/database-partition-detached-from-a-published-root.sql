-- A partition that was fed through its root goes on as a table of its own.
-- @subscription
schema = "all"
-- @publisher
CREATE TABLE e(d int PRIMARY KEY, v int) PARTITION BY RANGE (d);
CREATE TABLE e1 PARTITION OF e FOR VALUES FROM (0) TO (10);
CREATE TABLE e2 PARTITION OF e FOR VALUES FROM (10) TO (20);
INSERT INTO e VALUES (1), (2), (15);
CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root);
-- @start
-- @same
-- @publisher
ALTER TABLE e DETACH PARTITION e1;
DELETE FROM e1 WHERE d = 2;
-- @same
-- @schema
