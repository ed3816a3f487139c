-- The subscriber's own copy of a function is not replaced with the publisher's, so its table stops until the two agree.
-- @both
CREATE FUNCTION step() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 + public.step()';
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, g int GENERATED ALWAYS AS (f(id)) STORED);
INSERT INTO t VALUES (1), (2);
-- @start
-- @wait
-- @publisher
BEGIN;
CREATE OR REPLACE FUNCTION step() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 7';
UPDATE t SET id = id;
COMMIT;
-- @stops in 2 of its rows
-- @subscriber
CREATE OR REPLACE FUNCTION step() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 7';
-- @cli 0 resume s
-- @same
SELECT * FROM t
