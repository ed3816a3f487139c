-- Nothing is copied or deleted, and later changes arrive.
-- @both
CREATE TABLE t(id int PRIMARY KEY, v text);
INSERT INTO t VALUES (1, 'shared');
-- @publisher
INSERT INTO t VALUES (2, 'not copied');
-- @subscriber
INSERT INTO t VALUES (3, 'local');
-- @subscription
initial = "none"
-- @start
-- @wait
-- @publisher
UPDATE t SET v = 'changed' WHERE id = 1;
INSERT INTO t VALUES (4, 'streamed');
-- @expect
SELECT * FROM t;
-- > 1|changed
-- > 3|local
-- > 4|streamed
