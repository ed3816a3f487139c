-- A label that was renamed and renamed back looks like one that was only renumbered.
-- @publisher
CREATE TYPE mood AS ENUM ('first', 'second', 'a', 'b');
CREATE TABLE t(id int PRIMARY KEY, m mood);
-- @start
-- @wait
-- @kill
-- @publisher
ALTER TYPE mood RENAME VALUE 'a' TO 'z';
ALTER TYPE mood RENAME VALUE 'b' TO 'a';
INSERT INTO t VALUES (1, 'a');
ALTER TYPE mood RENAME VALUE 'a' TO 'b';
ALTER TYPE mood RENAME VALUE 'z' TO 'a';
DO $$ BEGIN FOR n IN 1..30 LOOP EXECUTE format('ALTER TYPE mood ADD VALUE %L BEFORE %L', 'v' || n, 'second'); END LOOP; END $$;
-- @start
-- @same
-- @schema
