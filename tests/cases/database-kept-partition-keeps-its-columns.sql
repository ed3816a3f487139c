-- A partition that is dropped, and kept, does not lose a column that its parent drops before the next reading.
-- @publisher
CREATE TABLE e(d int PRIMARY KEY, v int, w numeric) PARTITION BY RANGE (d);
CREATE TABLE e1 PARTITION OF e FOR VALUES FROM (0) TO (10);
CREATE TABLE e2 PARTITION OF e FOR VALUES FROM (10) TO (20);
CREATE TABLE e3 PARTITION OF e FOR VALUES FROM (20) TO (30);
INSERT INTO e VALUES (1, 1, 1.5), (11, 11, 11.5), (21, 21, 21.5);
-- @start
-- @wait
-- @kill
-- @publisher
DROP TABLE e1;
ALTER TABLE e DROP v;
INSERT INTO e VALUES (22, 22.5);
-- @start
-- @expect
SELECT * FROM e1
-- > 1|1|1.5
-- @publisher
BEGIN;
DROP TABLE e2;
ALTER TABLE e DROP w;
COMMIT;
-- @expect
SELECT * FROM e2
-- > 11|11.5
-- @same
SELECT * FROM e
