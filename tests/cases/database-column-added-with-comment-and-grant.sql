-- One reading of the catalog finds all three.
-- @subscription
schema = "all"
-- @publisher
CREATE TABLE t(id int PRIMARY KEY);
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE t ADD note text; COMMENT ON COLUMN t.note IS 'Free text'; GRANT SELECT (note) ON t TO pg_monitor;
COMMIT;
-- @same
SELECT col_description(attrelid, attnum), attacl FROM pg_attribute WHERE attrelid = 't'::regclass AND attname = 'note'
