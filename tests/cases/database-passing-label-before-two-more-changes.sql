-- No definition has the row's label, and two that lie ahead differ from each other.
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
ALTER TYPE mood ADD VALUE 'more';
-- @cli 0 resume s
-- @same
-- @schema
