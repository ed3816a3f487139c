-- A row has a name that no reading saw for its label, and that another label has by the next one.
-- @publisher
CREATE TYPE mood AS ENUM ('first', 'second', 'third');
CREATE TABLE t(id int PRIMARY KEY, m mood);
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TYPE mood RENAME VALUE 'first' TO 'passing';
INSERT INTO t VALUES (1, 'passing');
ALTER TYPE mood RENAME VALUE 'passing' TO 'last';
ALTER TYPE mood ADD VALUE 'passing';
COMMIT;
-- @same
-- @publisher
BEGIN;
ALTER TYPE mood RENAME VALUE 'second' TO 'other';
ALTER TYPE mood RENAME VALUE 'third' TO 'second';
INSERT INTO t VALUES (2, 'second');
ALTER TYPE mood RENAME VALUE 'second' TO 'final';
COMMIT;
-- @same
-- @schema
