-- Only inserts are published, so a doubt would be a stop.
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
-- @same
