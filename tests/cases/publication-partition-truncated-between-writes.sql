-- One transaction writes a partition's first row, and the row that begins its new file. The catalog shows another id.
-- @publisher
CREATE TABLE m(id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE m1 PARTITION OF m FOR VALUES FROM (0) TO (10);
CREATE TABLE m2 PARTITION OF m FOR VALUES FROM (10) TO (20);
CREATE PUBLICATION p FOR TABLE m WITH (publish_via_partition_root);
-- @start
-- @wait
-- @publisher
BEGIN;
INSERT INTO m VALUES (1), (2);
SAVEPOINT nested;
TRUNCATE m1;
RELEASE nested;
INSERT INTO m VALUES (3);
COMMIT;
-- @same
-- @kill
-- @publisher
CREATE TABLE m3 PARTITION OF m FOR VALUES FROM (20) TO (30);
BEGIN;
INSERT INTO m VALUES (21), (22);
TRUNCATE m3;
INSERT INTO m VALUES (23);
COMMIT;
GRANT SELECT ON m3 TO public;
-- @start
-- @same
