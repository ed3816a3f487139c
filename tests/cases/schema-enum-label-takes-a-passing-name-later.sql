-- The first definition ahead lacks the row's label, and in the second it is another label's name.
-- @publisher
CREATE TYPE mood AS ENUM ('first');
CREATE TABLE t(id int PRIMARY KEY, m mood);
-- @start
-- @wait
-- @cli 0 pause s
-- @publisher
BEGIN;
ALTER TYPE mood RENAME VALUE 'first' TO 'passing';
INSERT INTO t VALUES (1, 'passing');
ALTER TYPE mood RENAME VALUE 'passing' TO 'last';
COMMIT;
-- @sleep 3
-- @publisher
ALTER TYPE mood ADD VALUE 'passing';
-- @cli 0 resume s
-- @same
-- @schema
