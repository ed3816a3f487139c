-- An archive keeps a dropped column's values. A new column of that name does not get them.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v text);
INSERT INTO t VALUES (1, 'old');
CREATE PUBLICATION p FOR TABLE t WITH (publish = 'insert, update');
-- @start
-- @wait
-- @publisher
ALTER TABLE t DROP v;
-- @wait
-- @publisher
ALTER TABLE t ADD v text;
-- @expect
SELECT v, dropped_2_v FROM t;
-- > <null>|old
