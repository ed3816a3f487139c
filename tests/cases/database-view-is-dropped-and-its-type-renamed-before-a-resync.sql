-- The subscriber's view reads otherwise once the type is renamed, and must not pass for one that the user has changed.
-- @subscription
schema = "all"
-- @publisher
CREATE TYPE mood AS ENUM ('a');
CREATE TABLE t(id int PRIMARY KEY, m mood);
CREATE VIEW moods AS SELECT id, m FROM t;
-- @start
-- @wait
-- @kill
-- @publisher
ALTER TYPE mood RENAME TO temper;
DROP VIEW moods;
-- @cli 0 resync s --yes
-- @start
-- @same
-- @schema
