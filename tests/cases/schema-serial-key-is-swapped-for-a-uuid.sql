-- The key has the same name and text before and after, but is on another column.
-- @publisher
CREATE TABLE t(id serial PRIMARY KEY, v text);
INSERT INTO t(v) VALUES ('a'),('b');
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE t ADD uuid uuid NOT NULL DEFAULT gen_random_uuid();
ALTER TABLE t RENAME id TO legacy_id;
ALTER TABLE t RENAME uuid TO id;
ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY(id);
COMMIT;
INSERT INTO t(v) VALUES ('c');
-- @same
-- @schema
