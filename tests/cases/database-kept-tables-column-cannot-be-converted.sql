-- A table that is not published keeps its values, although its column then cannot follow. Once it has none, it does.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY);
CREATE TABLE kept(id int PRIMARY KEY, c int);
CREATE TABLE filled(id int PRIMARY KEY, c int);
INSERT INTO kept VALUES (1, 7);
CREATE PUBLICATION p FOR TABLE t, kept;
-- @subscription
schema = "all"
-- @start
-- @schema
-- @subscriber
INSERT INTO filled VALUES (1, 8);
-- @publisher
ALTER PUBLICATION p DROP TABLE kept;
-- @wait
-- @publisher
ALTER TABLE kept ALTER c TYPE uuid USING NULL;
ALTER TABLE filled ALTER c TYPE uuid USING NULL;
-- @expect
SELECT c FROM kept UNION ALL SELECT c FROM filled ORDER BY 1
-- > 7
-- > 8
-- @cli 0 status
-- > column public.kept.c
-- > column public.filled.c
-- > a column that cannot be converted must be empty
-- @kill
-- @subscriber
UPDATE kept SET c = NULL;
UPDATE filled SET c = NULL;
-- @start
-- @schema
