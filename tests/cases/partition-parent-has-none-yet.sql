-- A published parent is created, followed and compared while it has no partition.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY);
CREATE TABLE bare(d int PRIMARY KEY, v text) PARTITION BY RANGE (d);
CREATE TABLE deep(d int PRIMARY KEY, v text) PARTITION BY RANGE (d);
CREATE TABLE deep_1 PARTITION OF deep FOR VALUES FROM (0) TO (10);
CREATE TABLE deep_bare PARTITION OF deep FOR VALUES FROM (10) TO (20) PARTITION BY RANGE (d);
CREATE TABLE emptied(d int PRIMARY KEY, v text) PARTITION BY RANGE (d);
CREATE TABLE emptied_1 PARTITION OF emptied FOR VALUES FROM (0) TO (10);
CREATE PUBLICATION p FOR TABLE t, bare, deep, emptied;
-- @subscription
on_drop = "drop"
-- @start
-- @schema
-- @publisher
ALTER TABLE bare RENAME v TO w; ALTER TABLE bare ADD n int DEFAULT 1; CREATE INDEX ON bare(n);
DROP TABLE emptied_1;
-- @schema
-- @publisher
ALTER TABLE emptied DROP v; ALTER TABLE emptied ADD n int CHECK (n > 0);
CREATE TABLE late(d int PRIMARY KEY) PARTITION BY RANGE (d); ALTER PUBLICATION p ADD TABLE late;
-- @schema
-- @publisher
CREATE TABLE bare_1 PARTITION OF bare FOR VALUES FROM (0) TO (10); INSERT INTO bare VALUES (1, 'a');
CREATE TABLE deep_2 PARTITION OF deep_bare FOR VALUES FROM (10) TO (20); INSERT INTO deep VALUES (11, 'a');
CREATE TABLE emptied_2 PARTITION OF emptied FOR VALUES FROM (0) TO (10); INSERT INTO emptied VALUES (1, 2);
-- @same
-- @schema
-- @cli 0 verify s --schema
-- @subscriber
DROP TABLE late;
-- @cli 3 verify s --schema
-- > public.late
