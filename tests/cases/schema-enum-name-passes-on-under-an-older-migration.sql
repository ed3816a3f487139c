-- The migration has the lowest id, so only the renamed label's earlier version shows that the row had another label.
-- @publisher
CREATE TYPE mood AS ENUM ('a');
CREATE TABLE t(id int PRIMARY KEY, m mood);
-- @start
-- @wait
-- @kill
-- @background
BEGIN;
SELECT txid_current();
DO $$ BEGIN WHILE NOT EXISTS (SELECT FROM t) LOOP PERFORM pg_sleep(0.05); END LOOP; END $$;
ALTER TYPE mood RENAME VALUE 'new' TO 'old';
ALTER TYPE mood ADD VALUE 'new';
COMMIT;
-- @sleep 1
-- @publisher
ALTER TYPE mood ADD VALUE 'new';
INSERT INTO t VALUES (1, 'new');
-- @join
-- @start
-- @same
