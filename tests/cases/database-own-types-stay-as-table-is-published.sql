-- @publisher
CREATE TABLE t(id int PRIMARY KEY);
CREATE TABLE u(id int PRIMARY KEY, a int, b varchar(10), c int);
INSERT INTO u VALUES (1, 2, 'three', 4);
CREATE PUBLICATION p FOR TABLE t;
-- @subscription
schema = "all"
-- @start
-- @schema
-- @subscriber
ALTER TABLE u ALTER a TYPE bigint, ALTER b TYPE text;
-- @publisher
BEGIN;
ALTER TABLE u ALTER b TYPE varchar(20), ALTER c TYPE numeric;
ALTER PUBLICATION p ADD TABLE u;
COMMIT;
-- @expect
SELECT pg_typeof(a), pg_typeof(b), pg_typeof(c) FROM u;
-- > bigint|text|numeric
