-- The index holds what the old function returned.
-- @subscription
schema = "all"
on_drop = "drop"
-- @publisher
CREATE TABLE t(id int PRIMARY KEY,a text);
INSERT INTO t VALUES(1,'Abc');
CREATE FUNCTION f(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN lower($1); END';
CREATE FUNCTION g(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN public.f($1); END';
CREATE UNIQUE INDEX ti ON t(g(a));
-- @start
-- @wait
-- @publisher
CREATE OR REPLACE FUNCTION f(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN upper($1); END';
REINDEX INDEX ti;
-- @same
-- @schema
-- @cli 0 verify s --schema
-- @same
SET enable_seqscan=off;
SELECT id FROM t WHERE g(a)='ABC'
