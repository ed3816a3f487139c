-- For a while, a published partition's changes go under the name of its root.
-- @publisher
CREATE TABLE m(id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE m1 PARTITION OF m FOR VALUES FROM (0) TO (100);
CREATE PUBLICATION p FOR TABLE m1 WITH (publish_via_partition_root);
-- @start
-- @wait
-- @kill
-- @publisher
ALTER PUBLICATION p ADD TABLE m;
INSERT INTO m VALUES (1);
ALTER PUBLICATION p DROP TABLE m;
-- @start
-- @same
