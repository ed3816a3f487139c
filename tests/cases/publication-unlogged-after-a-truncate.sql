-- A truncate in the stream does not explain what happens to the table after rows have followed it.
-- @publisher
CREATE TABLE emptied(id int PRIMARY KEY);
CREATE TABLE loaded(id int PRIMARY KEY);
INSERT INTO emptied VALUES (1);
INSERT INTO loaded VALUES (1);
-- @start
-- @wait
-- @kill
-- @publisher
BEGIN;
INSERT INTO emptied VALUES (2);
TRUNCATE emptied, loaded;
INSERT INTO emptied VALUES (3);
INSERT INTO loaded VALUES (3);
ALTER TABLE emptied SET UNLOGGED;
ALTER TABLE loaded SET UNLOGGED;
DELETE FROM emptied;
INSERT INTO loaded VALUES (4);
ALTER TABLE emptied SET LOGGED;
ALTER TABLE loaded SET LOGGED;
COMMIT;
-- @start
-- @same
-- @publisher
BEGIN;
TRUNCATE emptied;
INSERT INTO emptied VALUES (5);
ALTER TABLE emptied SET UNLOGGED;
DELETE FROM emptied;
ALTER TABLE emptied SET LOGGED;
INSERT INTO emptied VALUES (6);
COMMIT;
-- @same
