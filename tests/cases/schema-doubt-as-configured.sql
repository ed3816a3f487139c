-- A mirror stops under "stop". Under "continue" it goes on, and cannot be cut over until it has been copied again.
-- @subscription
on_doubt = "${file:mode}"
-- @file mode
stop
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 1);
-- @start
-- @wait
-- @publisher
ALTER TABLE t ALTER v TYPE bigint USING v + 1;
-- @stops on_doubt
-- @kill
-- @file mode
continue
-- @start
-- @expect
TABLE t
-- > 1|1
-- @cli 1 cutover s
-- > may differ
-- @cli 0 resync s --yes
-- @same
-- @cli 0 cutover s
