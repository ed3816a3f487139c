-- The transaction that trades the names has the lower id, and commits last.
-- @publisher
CREATE TYPE mood AS ENUM ('a', 'b');
CREATE TABLE t(id int PRIMARY KEY);
-- @start
-- @wait
-- @kill
-- @background
BEGIN;
SELECT txid_current(), pg_sleep(3);
ALTER TYPE mood RENAME VALUE 'a' TO 'z';
ALTER TYPE mood RENAME VALUE 'b' TO 'a';
ALTER TYPE mood RENAME VALUE 'z' TO 'b';
COMMIT;
-- @sleep 1
-- @publisher
ALTER TABLE t ADD m mood;
INSERT INTO t VALUES (1, 'a');
-- @join
-- @start
-- @same
