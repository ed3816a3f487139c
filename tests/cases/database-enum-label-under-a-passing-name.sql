-- A row has a label under a name that no reading of the catalog saw.
-- @publisher
CREATE TYPE mood AS ENUM ('a', 'b');
CREATE TABLE t(id int PRIMARY KEY, m mood);
INSERT INTO t VALUES (1, 'a');
-- @start
-- @wait
-- @kill
-- @publisher
ALTER TYPE mood RENAME VALUE 'a' TO 'passing';
INSERT INTO t VALUES (2, 'passing');
ALTER TYPE mood RENAME VALUE 'passing' TO 'last';
-- @start
-- @same
-- @schema
