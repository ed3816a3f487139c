-- A crash would empty an unlogged target and leave the position.
-- @both
CREATE TABLE t(id int PRIMARY KEY);
-- @subscriber
ALTER TABLE t SET UNLOGGED;
-- @start
-- @stops unlogged public.t
-- @subscriber
ALTER TABLE t SET LOGGED;
-- @cli 0 resume s
-- @same
-- @kill
-- @subscriber
ALTER TABLE t SET UNLOGGED;
-- @start
-- @stops unlogged public.t
