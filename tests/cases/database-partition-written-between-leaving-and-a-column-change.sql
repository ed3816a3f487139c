-- The log shows that a table has left only at the next reading of the catalog, after these rows and their definitions.
-- @publisher
CREATE TABLE a(d int PRIMARY KEY, v text) PARTITION BY RANGE (d);
CREATE TABLE a_1 PARTITION OF a FOR VALUES FROM (0) TO (10);
CREATE TABLE a_2 PARTITION OF a FOR VALUES FROM (10) TO (20);
INSERT INTO a VALUES (1, 'keep me'), (11, 'x');
CREATE TABLE b(d int PRIMARY KEY, v text) PARTITION BY RANGE (d);
CREATE TABLE b_1 PARTITION OF b FOR VALUES FROM (0) TO (10);
CREATE TABLE b_2 PARTITION OF b FOR VALUES FROM (10) TO (20);
INSERT INTO b VALUES (1, 'keep me'), (11, 'x');
CREATE TABLE c(d int PRIMARY KEY, v text) PARTITION BY RANGE (d);
CREATE TABLE c_1 PARTITION OF c FOR VALUES FROM (0) TO (10);
CREATE TABLE c_2 PARTITION OF c FOR VALUES FROM (10) TO (20);
INSERT INTO c VALUES (1, 'keep me'), (11, 'x');
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE a DETACH PARTITION a_1; INSERT INTO a_1 VALUES (2, 'and me'); ALTER TABLE a DROP v; INSERT INTO a VALUES (12);
ALTER TABLE b DETACH PARTITION b_1; ALTER TABLE b DROP v; INSERT INTO b VALUES (12); INSERT INTO b_1 VALUES (2, 'and me');
ALTER TABLE c DETACH PARTITION c_1; ALTER TABLE c_1 DROP v; INSERT INTO c_1 VALUES (2);
COMMIT;
-- @same
-- @same
SELECT * FROM a, a_1, b, b_1, c, c_1
-- @cli 0 verify s --schema
