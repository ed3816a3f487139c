-- A column list keeps a column off the subscriber, and a new row filter brings rows in and takes others out.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v int, secret text);
INSERT INTO t SELECT g, g, 's' FROM generate_series(1, 9) g;
CREATE PUBLICATION p FOR TABLE t (id, v) WHERE (id <= 3);
-- @start
-- @same
SELECT id, v FROM t WHERE id <= 3;
-- =
TABLE t;
-- @publisher
ALTER PUBLICATION p SET TABLE t (id, v) WHERE (id BETWEEN 3 AND 6);
UPDATE t SET v = -v;
-- @same
SELECT id, v FROM t WHERE id BETWEEN 3 AND 6;
-- =
TABLE t;
