-- The new partition goes into the table of the dropped one.
-- @publisher
CREATE TABLE r(id int, k int, v text, PRIMARY KEY(id,k)) PARTITION BY RANGE(k);
CREATE TABLE r1 PARTITION OF r FOR VALUES FROM (0) TO (10);
CREATE TABLE r2 PARTITION OF r FOR VALUES FROM (10) TO (20);
INSERT INTO r SELECT g, g%20, 'v'||g FROM generate_series(1,40) g;
-- @start
-- @wait
-- @publisher
DROP TABLE r2;
CREATE TABLE r2 PARTITION OF r FOR VALUES FROM (20) TO (30);
INSERT INTO r VALUES(1,25,'x');
-- @same
-- @same
SELECT * FROM r
-- @schema
