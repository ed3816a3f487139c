-- The subscriber has the root as a partitioned table, so a partition must be there before its first row.
-- @both
CREATE TABLE sale(id int, day int NOT NULL CHECK (day >= 0), PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (0) TO (10);
-- @publisher
CREATE PUBLICATION p FOR TABLE sale WITH (publish_via_partition_root);
INSERT INTO sale VALUES (1, 1);
-- @subscription
on_drop = "drop"
-- @start
-- @wait
-- @publisher
CREATE TABLE sale_2 PARTITION OF sale FOR VALUES FROM (10) TO (20);
INSERT INTO sale VALUES (2, 11);
-- @same
SELECT tableoid::regclass, * FROM sale
-- @publisher
DROP TABLE sale_1;
CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (0) TO (5);
INSERT INTO sale VALUES (3, 2);
-- @same
SELECT tableoid::regclass, * FROM sale
-- @schema
