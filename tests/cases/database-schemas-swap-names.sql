-- Their tables and keys have equal names.
-- @subscription
schema = "all"
on_drop = "drop"
-- @publisher
CREATE SCHEMA a;
CREATE SCHEMA b;
CREATE TABLE a.t(id int PRIMARY KEY);
CREATE TABLE b.t(id int PRIMARY KEY);
INSERT INTO a.t VALUES(1);
INSERT INTO b.t VALUES(2);
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER SCHEMA a RENAME TO c;
ALTER SCHEMA b RENAME TO a;
ALTER SCHEMA c RENAME TO b;
COMMIT;
-- @same
-- @schema
