-- Only inserts are published, so a doubt would be a stop. An unrelated transaction is open across both renames.
-- @publisher
CREATE TYPE mood AS ENUM ('a', 'b');
CREATE TABLE filled(id int PRIMARY KEY);
CREATE TABLE written(id int PRIMARY KEY);
CREATE TABLE t(id int PRIMARY KEY, m mood);
INSERT INTO filled VALUES (1);
INSERT INTO t VALUES (1, 'a');
CREATE PUBLICATION p FOR ALL TABLES WITH (publish = 'insert');
-- @start
-- @wait
-- @background
BEGIN;
SELECT txid_current();
DO $$ BEGIN WHILE NOT EXISTS (SELECT FROM pg_enum WHERE enumlabel = 'glad') LOOP PERFORM pg_sleep(0.05); END LOOP; END $$;
COMMIT;
-- @sleep 0.5
-- @publisher
BEGIN;
ALTER TYPE mood RENAME VALUE 'a' TO 'calm';
ALTER TABLE filled ADD m mood DEFAULT 'calm';
COMMIT;
-- @same
-- @publisher
BEGIN;
ALTER TYPE mood RENAME VALUE 'b' TO 'glad';
ALTER TABLE written ADD m mood;
INSERT INTO written VALUES (1, 'glad');
COMMIT;
-- @join
-- @same
