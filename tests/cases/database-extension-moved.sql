-- An extension moves to another schema, with the type of a column.
-- @publisher
CREATE SCHEMA extensions;
CREATE EXTENSION citext;
CREATE TABLE t(id int PRIMARY KEY, c citext);
INSERT INTO t VALUES (1, 'a');
-- @start
-- @wait
-- @publisher
ALTER EXTENSION citext SET SCHEMA extensions;
INSERT INTO t VALUES (2, 'b');
-- @same
-- @schema
