-- A rule that matches nothing may be meant for a column that would be copied in the clear.
-- @mapping
unlisted = "copy"
[[column]]
match = "*.*.emial"
drop = true
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, email text);
INSERT INTO t VALUES (1, 'a');
-- @start
-- @stops matches no published column
-- @subscriber
DO 'BEGIN ASSERT to_regclass(''t'') IS NULL; END';
