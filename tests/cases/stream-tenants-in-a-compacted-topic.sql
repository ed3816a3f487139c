-- A truncate or a resync removes the rows of one tenant alone, also those of its own transaction.
-- @topics
partitions = 3
topic_config = { "cleanup.policy" = "compact" }
-- @mapping
[[table]]
sources = "t*.users"
target = "app.users"
key = ["tenant", "id"]
columns = { tenant = "source_schema()" }
-- @publisher
CREATE SCHEMA t1 CREATE TABLE users(id int PRIMARY KEY);
CREATE SCHEMA t2 CREATE TABLE users(id int PRIMARY KEY);
INSERT INTO t1.users VALUES (1), (2);
INSERT INTO t2.users VALUES (1);
-- @start
-- @wait
-- @publisher
CREATE SCHEMA t3 CREATE TABLE users(id int PRIMARY KEY);
INSERT INTO t3.users VALUES (1);
BEGIN;
INSERT INTO t1.users VALUES (3), (4);
TRUNCATE t1.users;
INSERT INTO t1.users VALUES (4);
COMMIT;
-- @latest app.users
-- > {"tenant":"t1","id":4} c{"id":4,"tenant":"t1"}
-- > {"tenant":"t2","id":1} r{"id":1,"tenant":"t2"}
-- > {"tenant":"t3","id":1} r{"id":1,"tenant":"t3"}
-- @publisher
ALTER TABLE t2.users ALTER id TYPE bigint USING id + 10;
-- @stops no mirror
-- @cli 0 resync s t2.users --yes
-- > tombstones
-- @latest app.users
-- > {"tenant":"t1","id":4} c{"id":4,"tenant":"t1"}
-- > {"tenant":"t2","id":11} r{"id":11,"tenant":"t2"}
-- > {"tenant":"t3","id":1} r{"id":1,"tenant":"t3"}
-- @cli 0 verify s
