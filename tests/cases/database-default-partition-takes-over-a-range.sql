-- The row comes before the reading that finds the partition gone.
-- @publisher
CREATE TABLE r(k int PRIMARY KEY) PARTITION BY RANGE(k);
CREATE TABLE r1 PARTITION OF r FOR VALUES FROM (0) TO (10);
CREATE TABLE rd PARTITION OF r DEFAULT;
-- @start
-- @wait
-- @publisher
DROP TABLE r1;
INSERT INTO r VALUES(5);
-- @same
