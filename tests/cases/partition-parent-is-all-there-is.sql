-- A publication that has only a parent with no partition.
-- @publisher
CREATE TABLE bare(d int PRIMARY KEY) PARTITION BY RANGE (d);
-- @start
-- @schema
-- @publisher
CREATE TABLE bare_1 PARTITION OF bare DEFAULT; INSERT INTO bare VALUES (1);
-- @same
TABLE bare
