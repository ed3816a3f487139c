-- The rule matches nothing by then. Without it the old rows would lack the column's values.
-- @mapping
unlisted = "copy"
[[column]]
match = "*.*.email"
drop = true
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, email text);
INSERT INTO t VALUES (1, 'a');
-- @start
-- @wait
-- @publisher
ALTER TABLE t ADD contact text;
UPDATE t SET contact = email;
ALTER TABLE t DROP email;
-- @expect
SELECT t::text FROM t;
-- > (1)
-- @kill
-- @mapping
unlisted = "copy"
-- @start
-- @stops its mapping has changed for public.t
-- @cli 0 resync s t --yes
-- @same
