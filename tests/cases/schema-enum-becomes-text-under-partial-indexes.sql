-- Text holds every label, but what compares the column with one cannot be rebuilt.
-- @publisher
CREATE TYPE st AS ENUM ('new', 'paid');
CREATE TABLE sale(id int PRIMARY KEY, s st DEFAULT 'new') PARTITION BY RANGE (id);
CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (0) TO (10);
CREATE TABLE sale_2 PARTITION OF sale FOR VALUES FROM (10) TO (20);
INSERT INTO sale(id) VALUES (1), (11);
CREATE INDEX open ON sale(id) WHERE s = 'new';
CREATE UNIQUE INDEX once ON sale(id) WHERE s = 'paid';
ALTER TABLE sale ADD CONSTRAINT known CHECK (s <= 'paid');
-- @start
-- @wait
-- @publisher
BEGIN;
DROP INDEX open, once;
ALTER TABLE sale DROP CONSTRAINT known;
ALTER TABLE sale ALTER s DROP DEFAULT, ALTER s TYPE text;
DROP TYPE st;
CREATE INDEX open ON sale(id) WHERE s = 'new';
COMMIT;
-- @same
-- @schema
