-- A table that is no mirror would stop at any doubt.
-- @publisher
CREATE TABLE m(id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE bare(id int, v int) PARTITION BY RANGE (id);
CREATE PUBLICATION p FOR TABLE m, bare WITH (publish = 'insert, update, delete', publish_via_partition_root);
-- @start
-- @wait
-- @kill
-- @publisher
BEGIN;
CREATE TABLE m1 PARTITION OF m FOR VALUES FROM (0) TO (1000);
CREATE TABLE m2 PARTITION OF m FOR VALUES FROM (1000) TO (2000);
CREATE TABLE bare1 PARTITION OF bare DEFAULT;
INSERT INTO m SELECT n, 'größe' FROM generate_series(1999, 0, -1) n;
INSERT INTO bare VALUES (1, NULL), (2, 2);
COMMIT;
DELETE FROM m WHERE id = 999;
CREATE TABLE m3 PARTITION OF m FOR VALUES FROM (2000) TO (3000);
INSERT INTO m VALUES (2001);
-- @start
-- @same
