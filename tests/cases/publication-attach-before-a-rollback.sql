-- A migration that is rolled back overwrites the catalog's record of which command wrote a column's row.
-- @publisher
CREATE TABLE m(id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
CREATE TABLE m1 PARTITION OF m FOR VALUES FROM (0) TO (100);
CREATE TABLE m3(LIKE m INCLUDING ALL);
INSERT INTO m3 VALUES (201, 1);
GRANT SELECT (v) ON m3 TO public;
CREATE PUBLICATION p FOR TABLE m WITH (publish_via_partition_root);
-- @start
-- @wait
-- @kill
-- @publisher
BEGIN;
CREATE TABLE m2(LIKE m INCLUDING ALL);
INSERT INTO m2 VALUES (101, 1);
ALTER TABLE m ATTACH PARTITION m2 FOR VALUES FROM (100) TO (200);
COMMIT;
BEGIN;
ALTER TABLE m DETACH PARTITION m2;
ROLLBACK;
-- @start
-- @same
-- @publisher
-- A change of owner writes the row type and a column with a grant in one command, as CREATE TABLE does.
BEGIN;
ALTER TABLE m ATTACH PARTITION m3 FOR VALUES FROM (200) TO (300);
ALTER TABLE m3 OWNER TO pg_monitor;
COMMIT;
-- @same
