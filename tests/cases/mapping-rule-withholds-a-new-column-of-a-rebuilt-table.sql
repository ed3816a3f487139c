-- Migrations rebuild a table under its name, rotate it, make a shadow with more columns, and keep part of one. `other`
-- is like none of them.
-- @mapping
unlisted = "copy"
column = [{ match = "*.*.email", value = "upper(value)" }]
-- @publisher
CREATE TABLE rebuilt(id int PRIMARY KEY, a int, email text);
CREATE TABLE rotated(id int PRIMARY KEY, b int, email text);
CREATE TABLE model(id int PRIMARY KEY, c int, email text);
CREATE TABLE whole(id int PRIMARY KEY, d int, email text);
INSERT INTO rebuilt VALUES (1, 0, 'secret');
INSERT INTO rotated VALUES (2, 0, 'secret');
INSERT INTO model VALUES (3, 0, 'secret');
INSERT INTO whole VALUES (4, 0, 'secret');
-- @start
-- @wait
-- @publisher
ALTER TABLE whole ADD address text;
UPDATE whole SET address = email;
ALTER TABLE rotated RENAME TO old;
-- @wait
-- @publisher
BEGIN;
CREATE TABLE new(id int PRIMARY KEY, a int, contact text);
INSERT INTO new TABLE rebuilt;
DROP TABLE rebuilt;
ALTER TABLE new RENAME TO rebuilt;
CREATE TABLE rotated(id int PRIMARY KEY, b int, contact text);
INSERT INTO rotated TABLE old;
CREATE TABLE shadow(LIKE model INCLUDING ALL, contact text);
INSERT INTO shadow SELECT *, email FROM model;
CREATE TABLE part AS SELECT id, address FROM whole;
CREATE TABLE other(id int PRIMARY KEY, email text, note text);
INSERT INTO other VALUES (5, 'secret', 'note');
COMMIT;
-- @expect
SELECT t::text FROM rebuilt t UNION ALL SELECT t::text FROM rotated t UNION ALL SELECT t::text FROM shadow t
UNION ALL SELECT t::text FROM part t UNION ALL SELECT t::text FROM other t
-- > (1,0)
-- > (2,0)
-- > (3,0,SECRET)
-- > (4)
-- > (5,SECRET,note)
-- @cli 0 status
-- > public.rebuilt (contact)
-- > public.shadow (contact)
