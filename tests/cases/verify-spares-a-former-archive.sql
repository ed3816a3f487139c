-- A table that once missed deletes is no mirror, though the publication has every operation now.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY);
INSERT INTO t VALUES (1), (2);
CREATE PUBLICATION p FOR TABLE t WITH (publish = 'insert, update');
-- @start
-- @wait
-- @publisher
DELETE FROM t WHERE id = 1;
ALTER PUBLICATION p SET (publish = 'insert, update, delete, truncate');
-- @wait
-- @cli 1 verify s --repair
-- @cli 1 verify s t --repair
-- @expect
SELECT count(*) FROM t;
-- > 2
