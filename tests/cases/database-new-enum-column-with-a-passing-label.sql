-- The column's definition already has the label's last name.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY);
-- @start
-- @wait
-- @kill
-- @publisher
CREATE TYPE mood AS ENUM ('passing');
ALTER TABLE t ADD m mood;
INSERT INTO t VALUES (1, 'passing');
ALTER TYPE mood RENAME VALUE 'passing' TO 'last';
-- @start
-- @same
-- @schema
