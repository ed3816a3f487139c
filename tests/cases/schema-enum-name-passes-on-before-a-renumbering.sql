-- To make room for the last labels, PostgreSQL writes the others again, all in one command.
-- @publisher
CREATE TYPE mood AS ENUM ('first', 'second');
CREATE TABLE t(id int PRIMARY KEY, m mood);
-- @start
-- @wait
-- @kill
-- @publisher
ALTER TYPE mood ADD VALUE 'passing';
INSERT INTO t VALUES (1, 'passing');
ALTER TYPE mood RENAME VALUE 'passing' TO 'last';
ALTER TYPE mood ADD VALUE 'passing';
DO $$ BEGIN FOR n IN 1..30 LOOP EXECUTE format('ALTER TYPE mood ADD VALUE %L BEFORE %L', 'v' || n, 'second'); END LOOP; END $$;
-- @start
-- @same
-- @schema
