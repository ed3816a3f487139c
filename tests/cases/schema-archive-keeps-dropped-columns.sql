-- An archive follows added columns, and loses no value with a dropped one.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, old text NOT NULL);
CREATE PUBLICATION p FOR TABLE t WITH (publish = 'insert');
INSERT INTO t VALUES (1, 'kept');
-- @start
-- @wait
-- @publisher
ALTER TABLE t DROP old, ADD fresh int DEFAULT 7;
INSERT INTO t VALUES (2, 8);
-- @expect
TABLE t;
-- > 1|kept|7
-- > 2|<null>|8
-- @cli 1 verify s t --repair
