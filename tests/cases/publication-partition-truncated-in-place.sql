-- The transaction that creates a partition truncates it in place, so it gets no new file.
-- @publisher
CREATE TABLE m(id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE bare(id int, v int) PARTITION BY RANGE (id);
CREATE PUBLICATION p FOR TABLE m, bare WITH (publish_via_partition_root);
-- @start
-- @wait
-- @publisher
BEGIN;
CREATE TABLE m1 PARTITION OF m FOR VALUES FROM (0) TO (100);
INSERT INTO m VALUES (1), (2);
TRUNCATE m1;
COMMIT;
-- @same
-- @publisher
BEGIN;
SAVEPOINT inner_work;
CREATE TABLE m2 PARTITION OF m FOR VALUES FROM (100) TO (200);
INSERT INTO m VALUES (101), (102);
TRUNCATE m2;
RELEASE inner_work;
INSERT INTO m VALUES (103);
COMMIT;
-- @same
-- @publisher
BEGIN;
CREATE TABLE bare1 PARTITION OF bare DEFAULT;
INSERT INTO bare VALUES (1, 1), (2, 2);
TRUNCATE bare1;
INSERT INTO bare VALUES (1, 1);
COMMIT;
-- @same
