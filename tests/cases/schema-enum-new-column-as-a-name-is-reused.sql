-- The tables that gain the column are defined before the one whose definition renames the label.
-- @publisher
CREATE TYPE mood AS ENUM ('a', 'b');
CREATE TABLE filled(id int PRIMARY KEY);
CREATE TABLE written(id int PRIMARY KEY);
CREATE TABLE t(id int PRIMARY KEY, m mood);
INSERT INTO filled VALUES (1);
INSERT INTO t VALUES (1, 'a');
-- @start
-- @wait
-- @kill
-- @publisher
ALTER TYPE mood RENAME VALUE 'a' TO 'old';
ALTER TYPE mood ADD VALUE 'a';
ALTER TABLE filled ADD m mood DEFAULT 'a';
ALTER TABLE written ADD m mood;
INSERT INTO written VALUES (1, 'a');
-- @start
-- @same
-- @schema
