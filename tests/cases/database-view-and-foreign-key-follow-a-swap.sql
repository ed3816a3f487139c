-- Their text is the same before and after.
-- @subscription
schema = "all"
on_drop = "drop"
-- @publisher
CREATE TABLE t(id int PRIMARY KEY);
CREATE TABLE t_new(id int PRIMARY KEY);
CREATE TABLE ch(id int PRIMARY KEY, t int REFERENCES t);
CREATE VIEW vw AS SELECT id FROM t;
INSERT INTO t VALUES(1);
INSERT INTO t_new VALUES(1),(2);
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE t RENAME TO t_old;
ALTER TABLE t_new RENAME TO t;
ALTER TABLE ch DROP CONSTRAINT ch_t_fkey, ADD FOREIGN KEY(t) REFERENCES t;
CREATE OR REPLACE VIEW vw AS SELECT id FROM t;
COMMIT;
-- @wait
-- @same
SELECT 'fk '||pg_get_constraintdef(oid) FROM pg_constraint WHERE conname='ch_t_fkey' UNION ALL SELECT 'view rows '||count(*) FROM vw
