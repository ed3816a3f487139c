-- The usual way from an int key to a bigint one. The old column owned the sequence, which must outlive it.
-- @publisher
CREATE TABLE t(id serial PRIMARY KEY, v text);
INSERT INTO t(v) VALUES ('a');
-- @start
-- @wait
-- @publisher
ALTER TABLE t ADD wide bigint;
UPDATE t SET wide = id;
ALTER TABLE t ALTER wide SET DEFAULT nextval('t_id_seq');
-- @schema
-- @publisher
BEGIN;
ALTER SEQUENCE t_id_seq AS bigint OWNED BY t.wide;
ALTER TABLE t DROP id, ADD PRIMARY KEY (wide);
ALTER TABLE t RENAME wide TO id;
INSERT INTO t(v) VALUES ('b');
UPDATE t SET v = upper(v);
COMMIT;
-- @same
-- @schema
