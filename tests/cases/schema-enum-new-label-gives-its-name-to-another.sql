-- No reading sees the name while the first label has it. Each table has the label in another place.
-- @publisher
CREATE TYPE mood AS ENUM ('first');
CREATE TYPE span AS RANGE (subtype = mood);
CREATE TYPE noted AS (note text, m mood);
CREATE TABLE plain(id int PRIMARY KEY, m mood);
CREATE TABLE nested(id int PRIMARY KEY, m noted[]);
CREATE TABLE ranged(id int PRIMARY KEY, m span);
-- @start
-- @wait
-- @kill
-- @publisher
ALTER TYPE mood ADD VALUE 'a "name"';
INSERT INTO plain VALUES (1, 'a "name"');
INSERT INTO nested VALUES (1, ARRAY[('x, y', 'a "name"')::noted]);
INSERT INTO ranged VALUES (1, span('first', 'a "name"'));
ALTER TYPE mood RENAME VALUE 'a "name"' TO 'last';
ALTER TYPE mood ADD VALUE 'a "name"';
-- @start
-- @same
-- @schema
