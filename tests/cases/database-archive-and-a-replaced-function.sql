-- An archive is not reconciled unasked when the function of its generated column is replaced.
-- @subscription
schema = "all"
-- @publisher
CREATE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 + 1';
CREATE TABLE t(id int PRIMARY KEY, g int GENERATED ALWAYS AS (f(id)) STORED);
INSERT INTO t VALUES (1), (2);
CREATE PUBLICATION p FOR TABLE t WITH (publish = 'insert, update');
-- @start
-- @wait
-- @publisher
BEGIN;
CREATE OR REPLACE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 + 100';
DELETE FROM t WHERE id = 1;
INSERT INTO t VALUES (3);
UPDATE t SET id = id;
COMMIT;
-- @stops has been replaced
-- @cli 0 resync s public.t --yes
-- @expect
SELECT * FROM t ORDER BY id
-- > 1|2
-- > 2|102
-- > 3|103
