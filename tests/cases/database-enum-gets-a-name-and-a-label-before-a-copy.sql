-- The copy's transaction renames each type, while the new labels must be added outside it.
-- @publisher
CREATE SCHEMA other;
CREATE TYPE renamed AS ENUM ('a', 'b');
CREATE TYPE moved AS ENUM ('a', 'b');
CREATE TYPE one AS ENUM ('a', 'b');
CREATE TYPE two AS ENUM ('c', 'd');
CREATE TABLE t(id int PRIMARY KEY, renamed renamed, moved moved, one one, two two);
CREATE TABLE u(id int PRIMARY KEY, renamed renamed);
INSERT INTO t VALUES (1, 'a', 'a', 'a', 'c');
-- @start
-- @wait
-- @kill
-- @publisher
ALTER TYPE renamed RENAME TO "New name";
ALTER TYPE "New name" ADD VALUE 'x' BEFORE 'b';
ALTER TYPE "New name" RENAME VALUE 'a' TO 'y';
ALTER TYPE moved SET SCHEMA other;
ALTER TYPE other.moved ADD VALUE 'x';
ALTER TYPE one RENAME TO passing;
ALTER TYPE two RENAME TO one;
ALTER TYPE passing RENAME TO two;
ALTER TYPE two ADD VALUE 'x';
INSERT INTO t VALUES (2, 'x', 'x', 'x', 'd');
INSERT INTO u VALUES (2, 'x');
-- @cli 0 resync s --yes
-- @start
-- @same
-- @schema
