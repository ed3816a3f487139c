-- Only the subscriber has these values. A column follows if they all stay as they are.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY);
CREATE TABLE kept(id int PRIMARY KEY, long text, short text, n int);
CREATE TABLE filled(id int PRIMARY KEY, price numeric, flag int);
CREATE VIEW shown AS SELECT n FROM kept;
INSERT INTO kept VALUES (1, 'abcdefgh', 'abc', 7);
CREATE PUBLICATION p FOR TABLE t, kept;
-- @subscription
schema = "all"
-- @start
-- @schema
-- @subscriber
INSERT INTO filled VALUES (1, 7.55, 77);
-- @publisher
ALTER PUBLICATION p DROP TABLE kept;
-- @wait
-- @publisher
BEGIN;
DELETE FROM kept;
DROP VIEW shown;
ALTER TABLE kept ALTER long TYPE varchar(3), ALTER short TYPE varchar(3), ALTER n TYPE bigint;
CREATE VIEW shown AS SELECT n FROM kept;
ALTER TABLE filled ALTER price TYPE int, ALTER flag TYPE bool USING flag = 1;
COMMIT;
-- @expect
SELECT long, short, pg_typeof(short), shown.n, pg_typeof(shown.n), price, flag FROM kept, shown, filled
-- > abcdefgh|abc|character varying|7|bigint|7.55|77
-- @cli 0 status
-- > column public.kept.long
-- > column public.filled.price
-- > column public.filled.flag
