-- Walrace never fed this table, so its rows are the user's whatever the publisher does with its own.
-- @both
CREATE TABLE t(id int PRIMARY KEY);
CREATE TABLE audit(id int, note text);
CREATE SCHEMA app;
-- @subscriber
INSERT INTO audit VALUES (1, 'mine');
GRANT USAGE ON SCHEMA app TO pg_monitor;
-- @publisher
CREATE PUBLICATION p FOR TABLE t;
-- @subscription
schema = "all"
on_drop = "drop"
-- @start
-- @wait
-- @subscriber
ALTER TABLE t ADD price numeric;
-- @publisher
ALTER TABLE t ADD price int;
ALTER TABLE audit DROP note;
-- @wait
-- @publisher
DROP TABLE audit;
-- @expect
SELECT *, has_schema_privilege('pg_monitor', 'app', 'USAGE'), pg_typeof((NULL::t).price) FROM audit;
-- > 1|mine|t|numeric
