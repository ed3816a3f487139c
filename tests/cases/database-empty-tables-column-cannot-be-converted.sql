-- A table that has no rows gets a column anew if no statement can convert its old one.
-- @publisher
CREATE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 * 2';
CREATE TABLE replaced(id int PRIMARY KEY, v int, c int) PARTITION BY RANGE (id);
CREATE TABLE converted(id int PRIMARY KEY, c int NOT NULL DEFAULT 1, v int, UNIQUE (id, c)) PARTITION BY RANGE (id);
CREATE INDEX ON converted(c);
COMMENT ON COLUMN converted.c IS 'kept';
CREATE VIEW shown AS SELECT v FROM converted;
CREATE TABLE computed(id int PRIMARY KEY, v int, c int) PARTITION BY RANGE (id);
CREATE TABLE freed(id int PRIMARY KEY, v int, c int GENERATED ALWAYS AS (twice(v)) STORED) PARTITION BY RANGE (id);
CREATE TABLE branched(id int PRIMARY KEY, v int, c int) PARTITION BY RANGE (id);
CREATE TABLE branch PARTITION OF branched FOR VALUES FROM (0) TO (10) PARTITION BY RANGE (id);
CREATE INDEX ON branched(c);
CREATE TABLE unpublished(id int PRIMARY KEY, c int UNIQUE, v int);
CREATE TABLE heir() INHERITS (unpublished);
CREATE PUBLICATION p FOR TABLE replaced, converted, computed, freed, branched;
-- @subscription
schema = "all"
-- @start
-- @schema
-- @publisher
BEGIN;
ALTER TABLE replaced DROP c, ADD c uuid;
ALTER TABLE converted ALTER c DROP DEFAULT, ALTER c TYPE uuid USING gen_random_uuid();
ALTER TABLE computed DROP c, ADD c int GENERATED ALWAYS AS (v + 1) STORED;
ALTER TABLE freed DROP c, ADD c bigint;
ALTER TABLE branched ALTER c TYPE uuid USING NULL;
ALTER TABLE unpublished ALTER c TYPE uuid USING NULL;
CREATE TABLE replaced_1 PARTITION OF replaced FOR VALUES FROM (0) TO (10);
CREATE TABLE computed_1 PARTITION OF computed FOR VALUES FROM (0) TO (10);
CREATE TABLE freed_1 PARTITION OF freed FOR VALUES FROM (0) TO (10);
INSERT INTO replaced VALUES (1, 1, gen_random_uuid());
INSERT INTO computed VALUES (1, 1);
INSERT INTO freed VALUES (1, 1, 5);
COMMIT;
-- @schema
-- @same
SELECT * FROM replaced, computed, freed
