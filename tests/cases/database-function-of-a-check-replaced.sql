-- @subscription
schema = "all"
-- @publisher
CREATE FUNCTION is_known(text) RETURNS bool IMMUTABLE LANGUAGE sql AS $$SELECT $1 IN ('a')$$;
CREATE TABLE t(id int PRIMARY KEY, v text CHECK (is_known(v)));
INSERT INTO t VALUES (1, 'a');
-- @start
-- @wait
-- @publisher
CREATE OR REPLACE FUNCTION is_known(text) RETURNS bool IMMUTABLE LANGUAGE sql AS $$SELECT $1 IN ('a', 'b')$$;
INSERT INTO t VALUES (2, 'b');
-- @same
