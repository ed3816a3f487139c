-- No subscriber can keep the values of a function that has been replaced, so the table waits until they are written again.
-- @subscription
schema = "all"
-- @publisher
CREATE FUNCTION step() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 + public.step()';
CREATE TABLE t(id int PRIMARY KEY, g int GENERATED ALWAYS AS (f(id)) STORED, note text);
INSERT INTO t VALUES (1), (2);
-- @start
-- @wait
-- @kill
-- @publisher
INSERT INTO t VALUES (3);
CREATE OR REPLACE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 * 100 + public.step()';
INSERT INTO t VALUES (4);
UPDATE t SET id = id WHERE id = 2;
-- @start
-- @stops in 2 of its rows
-- @publisher
UPDATE t SET note = 'no input';
UPDATE t SET id = id;
-- @cli 0 resume s
-- @same
SELECT * FROM t
-- @publisher
BEGIN;
CREATE OR REPLACE FUNCTION step() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 7';
UPDATE t SET id = id;
COMMIT;
-- @same
SELECT * FROM t
-- @cli 0 verify s
