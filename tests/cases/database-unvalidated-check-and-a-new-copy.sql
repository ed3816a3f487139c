-- The old row fails the check, and the rewrite has it written again.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, -1), (2, 2);
ALTER TABLE t ADD CONSTRAINT positive CHECK (v > 0) NOT VALID;
-- @start
-- @same
-- @publisher
ALTER TABLE t ADD r float DEFAULT random();
-- @same
-- @cli 0 verify s --schema
