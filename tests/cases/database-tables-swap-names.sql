-- A table that takes the name of a renamed one brings its own constraints, defaults and indexes.
-- @publisher
CREATE TABLE t(id serial PRIMARY KEY, x int DEFAULT 1 CHECK (x > 0), u int UNIQUE);
CREATE INDEX t_x ON t(x);
CREATE TABLE t_new(id bigserial PRIMARY KEY, x int DEFAULT -1, u int, n text NOT NULL DEFAULT 'n');
INSERT INTO t(x) VALUES (1);
INSERT INTO t_new(x, u) VALUES (-1, 1), (2, 1), (3, 1);
-- @start
-- @wait
-- @subscriber
CREATE VIEW mine AS SELECT count(*) FROM t;
-- @publisher
BEGIN;
ALTER TABLE t RENAME TO t_old;
ALTER TABLE t_new RENAME TO t;
INSERT INTO t(u) VALUES (1);
COMMIT;
-- @same
-- @expect
TABLE mine
-- > 4
-- @cli 0 verify s --schema
-- @publisher
BEGIN;
ALTER TABLE t RENAME TO passing;
ALTER TABLE t_old RENAME TO t;
ALTER TABLE passing RENAME TO t_old;
COMMIT;
-- @same
-- @cli 0 verify s --schema
