-- A column list keeps a column off the subscriber, and a new row filter brings rows in and takes others out.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v int, secret text);
INSERT INTO t SELECT g, g, 's' FROM generate_series(1, 9) g;
-- @from 15
-- @publisher
CREATE PUBLICATION p FOR TABLE t (id, v) WHERE (id <= 3);
-- @before 15
-- @mapping
table = [{ source = "t", keep = ["id", "v"], where = "id <= 3" }]
-- @any
-- @start
-- @same
SELECT id, v FROM t WHERE id <= 3;
-- =
TABLE t;
-- @from 15
-- @publisher
ALTER PUBLICATION p SET TABLE t (id, v) WHERE (id BETWEEN 3 AND 6);
-- @before 15
-- @kill
-- @mapping
table = [{ source = "t", keep = ["id", "v"], where = "id BETWEEN 3 AND 6" }]
-- @cli 0 resync s t --yes
-- @start
-- @any
-- @publisher
UPDATE t SET v = -v;
-- @same
SELECT id, v FROM t WHERE id BETWEEN 3 AND 6;
-- =
TABLE t;
