-- Both ends of the foreign key move to new columns of the old names.
-- @subscription
schema = "all"
-- @publisher
CREATE TABLE t(id serial PRIMARY KEY, v text);
INSERT INTO t(v) VALUES ('a'),('b');
CREATE TABLE c(id int PRIMARY KEY, t int REFERENCES t);
INSERT INTO c VALUES (1,1);
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE c DROP CONSTRAINT c_t_fkey;
ALTER TABLE t ADD uuid uuid NOT NULL DEFAULT gen_random_uuid();
ALTER TABLE t RENAME id TO legacy_id;
ALTER TABLE t RENAME uuid TO id;
ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY(id);
ALTER TABLE c ADD u uuid;
UPDATE c SET u = t.id FROM t WHERE t.legacy_id = c.t;
ALTER TABLE c DROP t;
ALTER TABLE c RENAME u TO t;
ALTER TABLE c ADD FOREIGN KEY (t) REFERENCES t;
COMMIT;
INSERT INTO t(v) VALUES ('c');
-- @same
-- @schema
