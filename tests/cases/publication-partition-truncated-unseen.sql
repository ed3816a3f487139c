-- While capture is down, a partition is created, filled and truncated. The stream has its rows, but not their end.
-- @publisher
CREATE TABLE m(id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE m1 PARTITION OF m FOR VALUES FROM (0) TO (100);
CREATE PUBLICATION p FOR TABLE m WITH (publish_via_partition_root);
-- @start
-- @wait
-- @kill
-- @publisher
CREATE TABLE m2 PARTITION OF m FOR VALUES FROM (100) TO (200);
INSERT INTO m VALUES (101);
TRUNCATE m2;
INSERT INTO m VALUES (102);
-- @start
-- @same
