-- The published tables are emptied, and only on the first start.
-- @both
CREATE TABLE t(id int PRIMARY KEY, v text);
-- @publisher
INSERT INTO t VALUES (1, 'new'), (2, 'new');
-- @subscriber
INSERT INTO t VALUES (2, 'old'), (3, 'old');
CREATE TABLE own AS SELECT 1 AS id;
-- @subscription
initial = "truncate"
-- @start
-- @same
-- @kill
-- @subscriber
INSERT INTO t VALUES (9, 'local');
-- @start
-- @expect
SELECT id FROM t UNION ALL SELECT -id FROM own;
-- > 1
-- > 2
-- > 9
-- > -1
