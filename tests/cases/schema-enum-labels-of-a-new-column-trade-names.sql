-- The column's definition has the names as they are after the trade.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY);
-- @start
-- @wait
-- @kill
-- @publisher
CREATE TYPE mood AS ENUM ('a', 'b');
ALTER TABLE t ADD m mood;
INSERT INTO t VALUES (1, 'a');
ALTER TYPE mood RENAME VALUE 'a' TO 'z';
ALTER TYPE mood RENAME VALUE 'b' TO 'a';
ALTER TYPE mood RENAME VALUE 'z' TO 'b';
-- @start
-- @same
-- @schema
