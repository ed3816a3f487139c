-- A mirror's column is emptied if its values do not fit its new type. That would reach the user's heir.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, a text);
INSERT INTO t VALUES (1, '2');
-- @start
-- @wait
-- @subscriber
CREATE TABLE mine() INHERITS (t);
INSERT INTO mine VALUES (9, 'precious');
-- @publisher
ALTER TABLE t ALTER a TYPE int USING a::int;
-- @stops public.mine would lose its values
-- @subscriber
ALTER TABLE mine NO INHERIT t;
-- @cli 0 resync s public.t --yes
-- @same
-- @expect
TABLE mine;
-- > 9|precious
