-- Only inserts are published, so a doubt would be a stop.
-- @publisher
CREATE TYPE mood AS ENUM ('a');
CREATE TABLE t(id int PRIMARY KEY, m mood);
CREATE PUBLICATION p FOR ALL TABLES WITH (publish = 'insert');
-- @start
-- @wait
-- @kill
-- @publisher
ALTER TYPE mood ADD VALUE 'b';
ALTER TYPE mood ADD VALUE 'c' BEFORE 'a';
INSERT INTO t VALUES (1, 'b'), (2, 'c');
-- @start
-- @same
