-- None of this shows in the stream, and the rows that need it follow at once.
-- @publisher
CREATE TYPE mood AS ENUM ('sad', 'ok');
CREATE TABLE t(id int PRIMARY KEY, code int NOT NULL UNIQUE, other int NOT NULL, m mood);
INSERT INTO t VALUES (1, 1, 1, 'sad'), (2, 2, 2, 'ok');
-- @start
-- @wait
-- @publisher
ALTER TABLE t ALTER code DROP NOT NULL;
INSERT INTO t VALUES (3, NULL, 3, 'ok');
ALTER TABLE t DROP CONSTRAINT t_code_key;
INSERT INTO t VALUES (4, 1, 4, 'ok');
-- @same
-- @publisher
ALTER TYPE mood ADD VALUE 'meh' BEFORE 'ok';
INSERT INTO t VALUES (5, 5, 5, 'meh');
-- @same
-- @publisher
ALTER TYPE mood RENAME VALUE 'sad' TO 'blue';
INSERT INTO t VALUES (6, 6, 6, 'blue');
-- @same
-- @same
SELECT enum_range(NULL::mood);
-- @publisher
ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (other);
UPDATE t SET id = 0;
DELETE FROM t WHERE other = 2;
-- @same
-- @same
SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 't'::regclass AND contype <> 'n';
-- @same
-- NOT NULL is in pg_constraint only from PostgreSQL 18 on.
SELECT attname, attnotnull FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0;
