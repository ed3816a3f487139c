-- A table becomes the first partition of a new one, which takes its name and its sequence.
-- @publisher
CREATE TABLE t(id serial, d int NOT NULL, v text, PRIMARY KEY (id, d));
CREATE INDEX t_v ON t(v);
INSERT INTO t(d) VALUES (1), (2);
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE t RENAME TO t_0;
ALTER INDEX t_pkey RENAME TO t_0_pkey;
ALTER INDEX t_v RENAME TO t_0_v;
CREATE TABLE t(id int NOT NULL DEFAULT nextval('t_id_seq'), d int NOT NULL, v text, PRIMARY KEY (id, d)) PARTITION BY RANGE (d);
CREATE INDEX t_v ON t(v);
ALTER SEQUENCE t_id_seq OWNED BY t.id;
ALTER TABLE t ATTACH PARTITION t_0 FOR VALUES FROM (0) TO (10);
CREATE TABLE t_1 PARTITION OF t FOR VALUES FROM (10) TO (20);
INSERT INTO t(d) VALUES (3), (13);
COMMIT;
-- @same
-- @schema
