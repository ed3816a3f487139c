-- Setting it releases a withheld column, whose old values the subscriber lacks. Removing it withholds the column again.
-- @mapping
unlisted = "copy"
column = [{ match = "*.*.email", drop = true }]
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, email text);
INSERT INTO t VALUES (1, 'a');
-- @start
-- @wait
-- @publisher
ALTER TABLE t ADD n int;
UPDATE t SET n = 2;
-- @wait
-- @kill
-- @mapping
table = [{ source = "t", new_columns = "copy" }]
column = [{ match = "*.*.email", drop = true }]
-- @start
-- @stops its mapping has changed for public.t
-- @cli 0 resync s t --yes
-- @expect
SELECT t::text FROM t;
-- > (1,2)
-- @kill
-- @mapping
unlisted = "copy"
column = [{ match = "*.*.email", drop = true }]
-- @start
-- @stops its mapping has changed for public.t
