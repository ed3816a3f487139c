-- SELECT * and an INSERT without column names would behave differently.
-- @subscription
schema = "all"
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, a int, b int);
INSERT INTO t VALUES (1, 2, 3);
-- @subscriber
CREATE TABLE t(id int PRIMARY KEY, b int, a int);
-- @start
-- @same
-- @cli 3 verify s --schema
