-- The rolled-back rename gives the label's catalog row the command number of CREATE TYPE.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY);
-- @start
-- @wait
-- @kill
-- @publisher
BEGIN;
CREATE TYPE mood AS ENUM ('a', 'b');
ALTER TABLE t ADD m mood;
INSERT INTO t VALUES (1, 'a');
ALTER TYPE mood RENAME VALUE 'a' TO 'c';
ALTER TYPE mood RENAME VALUE 'b' TO 'a';
COMMIT;
BEGIN;
ALTER TYPE mood RENAME VALUE 'c' TO 'z';
ROLLBACK;
-- @start
-- @same
