-- The new table gets the constraint once, so it is rid of it when the publisher drops it.
-- @publisher
CREATE TABLE old(id int PRIMARY KEY, s int, CONSTRAINT uq UNIQUE (s));
-- @start
-- @wait
-- @publisher
DROP TABLE old;
CREATE TABLE new(id int PRIMARY KEY, s int, CONSTRAINT uq UNIQUE (s));
INSERT INTO new VALUES (1, 1);
-- @same
SELECT conname FROM pg_constraint WHERE conrelid = 'new'::regclass AND contype = 'u'
-- @publisher
ALTER TABLE new DROP CONSTRAINT uq;
INSERT INTO new VALUES (2, 1);
-- @same
TABLE new
