-- A table is rebuilt under another name, and takes the place of the old one.
-- @subscription
schema = "all"
on_drop = "drop"
-- @publisher
CREATE TABLE t(id serial PRIMARY KEY, x int DEFAULT 1 CHECK (x > 0), u int UNIQUE);
CREATE TABLE t_new(id bigserial PRIMARY KEY, x int DEFAULT -1, u int, n text NOT NULL DEFAULT 'n');
INSERT INTO t(x) VALUES (1);
INSERT INTO t_new(x, u) VALUES (-1, 1), (2, 1), (3, 1);
-- @start
-- @wait
-- @publisher
BEGIN;
DROP TABLE t;
ALTER TABLE t_new RENAME TO t;
INSERT INTO t(u) VALUES (1);
COMMIT;
-- @same
-- @schema
