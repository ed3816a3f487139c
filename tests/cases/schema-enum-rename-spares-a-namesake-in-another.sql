-- Only inserts are published, so a doubt would be a stop.
-- @publisher
CREATE TYPE mood AS ENUM ('pending', 'calm');
CREATE TYPE payment AS ENUM ('pending');
CREATE TABLE t(id int PRIMARY KEY, m mood, p payment);
CREATE PUBLICATION p FOR ALL TABLES WITH (publish = 'insert');
-- @start
-- @wait
-- @background
BEGIN; INSERT INTO t VALUES (1, 'calm', 'pending'); SELECT pg_sleep(6); COMMIT;
-- @sleep 1
-- @publisher
ALTER TYPE mood RENAME VALUE 'pending' TO 'waiting';
-- @join
-- @same
