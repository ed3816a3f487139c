-- The changes of an unlogged leaf never reach the stream.
-- @publisher
CREATE TABLE hit(id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
CREATE TABLE hit_a PARTITION OF hit FOR VALUES FROM (0) TO (10);
CREATE UNLOGGED TABLE hit_b PARTITION OF hit FOR VALUES FROM (10) TO (20);
INSERT INTO hit VALUES (1, 0), (11, 0);
CREATE PUBLICATION p FOR TABLE hit WITH (publish_via_partition_root);
-- @start
-- @stops hit_b unlogged LOGGED
-- @cli 1 check
-- @publisher
UPDATE hit SET v = 1;
ALTER TABLE hit_b SET LOGGED;
-- @cli 0 resume s
-- @same
