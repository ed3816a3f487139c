-- Each object is to move to where another has its name.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY);
CREATE SCHEMA a; CREATE SCHEMA b;
CREATE SEQUENCE a.s INCREMENT 2; CREATE SEQUENCE b.s INCREMENT 3;
CREATE VIEW a.v AS SELECT 1 AS one; CREATE VIEW b.v AS SELECT 2 AS two;
CREATE TYPE a.e AS ENUM ('a'); CREATE TYPE b.e AS ENUM ('b');
CREATE FUNCTION a.f() RETURNS int LANGUAGE sql AS 'SELECT 1'; CREATE FUNCTION b.f() RETURNS int LANGUAGE sql AS 'SELECT 2';
-- @subscription
schema = "all"
-- @start
-- @schema
-- @publisher
BEGIN;
ALTER SCHEMA a RENAME TO aside; ALTER SCHEMA b RENAME TO a; ALTER SCHEMA aside RENAME TO b;
COMMIT;
-- @schema
