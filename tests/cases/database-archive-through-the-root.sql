-- An archive keeps its partitions, and a mirror keeps a dropped one's rows in a table of their own.
-- @both
CREATE TABLE ev(id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE ev_1 PARTITION OF ev FOR VALUES FROM (0) TO (10);
CREATE TABLE ev_2 PARTITION OF ev FOR VALUES FROM (10) TO (20);
CREATE TABLE ev_3 PARTITION OF ev FOR VALUES FROM (20) TO (30);
-- @publisher
CREATE PUBLICATION p FOR TABLE ev WITH (publish_via_partition_root);
INSERT INTO ev VALUES (1), (11), (21);
-- @start
-- @wait
-- @publisher
DROP TABLE ev_1;
-- @expect
SELECT (SELECT count(*) FROM ev), (SELECT count(*) FROM ev_1);
-- > 2|1
-- @publisher
ALTER PUBLICATION p SET (publish = 'insert');
-- @wait
-- @publisher
DROP TABLE ev_2;
-- @stops public.ev
-- @cli 0 resume s
-- @expect
SELECT count(*) FROM ev;
-- > 2
