-- Old values of a composite type lose a field and gain another, with nothing in the stream. A rename changes none.
-- @publisher
CREATE TYPE pair AS (a int, b int);
CREATE TABLE t(id int PRIMARY KEY, p pair[]);
INSERT INTO t VALUES (1, ARRAY[(1, 2)::pair]);
CREATE PUBLICATION p FOR TABLE t WITH (publish = 'insert');
-- @start
-- @wait
-- @publisher
ALTER TYPE pair RENAME ATTRIBUTE b TO c;
-- @wait
-- @publisher
ALTER TYPE pair DROP ATTRIBUTE a, ADD ATTRIBUTE d int;
-- @stops public.t composite
