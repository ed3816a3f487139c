-- A constraint that is NOT VALID says nothing of the rows that are there.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, NULL);
ALTER TABLE t ADD CHECK (v IS NOT NULL) NOT VALID;
-- @from 18
-- @publisher
ALTER TABLE t ADD NOT NULL v NOT VALID;
-- @any
-- @start
-- @same
