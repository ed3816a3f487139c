-- Nothing ties the default to its sequence, so it would fail on the subscriber. The two must not pass for equal.
-- @publisher
CREATE SEQUENCE invoice;
CREATE TABLE t(id int PRIMARY KEY, number bigint DEFAULT nextval('invoice'::text));
INSERT INTO t VALUES (1);
-- @start
-- @same
-- @cli 3 verify s --schema
