-- The subscriber's table needs them until its snapshot drops the columns.
-- @subscription
schema = "all"
-- @publisher
CREATE TYPE mood AS ENUM ('a');
CREATE TABLE t(id int PRIMARY KEY, s serial, m mood);
INSERT INTO t VALUES (1);
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE t ADD c text;
UPDATE t SET c = s;
ALTER TABLE t DROP s, DROP m;
ALTER TABLE t RENAME c TO s;
DROP TYPE mood;
COMMIT;
-- @same
-- @schema
