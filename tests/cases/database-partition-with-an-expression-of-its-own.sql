-- One plain table cannot compute a column in two ways.
-- @from 16
-- @publisher
CREATE TABLE r(k int PRIMARY KEY, a int, g int GENERATED ALWAYS AS (a * 2) STORED) PARTITION BY RANGE (k);
CREATE TABLE r1 PARTITION OF r FOR VALUES FROM (0) TO (10);
CREATE PUBLICATION p FOR TABLE r WITH (publish_via_partition_root);
-- @start
-- @wait
-- @publisher
CREATE TABLE r2 PARTITION OF r (g GENERATED ALWAYS AS (a * 3) STORED) FOR VALUES FROM (10) TO (20);
INSERT INTO r VALUES (11, 1);
-- @stops r2 generates g by an expression of its own
