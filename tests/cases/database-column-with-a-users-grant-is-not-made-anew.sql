-- Making a column anew would lose the user's grant or comment.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY);
CREATE TABLE granted(id int PRIMARY KEY, c int);
CREATE TABLE noted(id int PRIMARY KEY, c int);
CREATE PUBLICATION p FOR TABLE t;
-- @subscription
schema = "all"
-- @start
-- @schema
-- @subscriber
GRANT SELECT (c) ON granted TO pg_monitor;
COMMENT ON COLUMN noted.c IS 'mine';
-- @publisher
ALTER TABLE granted ALTER c TYPE uuid USING NULL;
ALTER TABLE noted ALTER c TYPE uuid USING NULL;
-- @expect
SELECT has_column_privilege('pg_monitor', 'granted', 'c', 'SELECT'), col_description('noted'::regclass, 2)
-- > t|mine
-- @cli 0 status
-- > column public.granted.c
-- > column public.noted.c
