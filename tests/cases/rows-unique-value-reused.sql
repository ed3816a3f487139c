-- A row's unique value goes to another row as soon as the first is deleted.
-- @both
CREATE TABLE q(id int PRIMARY KEY, u int UNIQUE);
-- @publisher
INSERT INTO q VALUES (2, 7), (4, 8);
-- @start
-- @wait
-- @publisher
BEGIN;
DELETE FROM q WHERE id = 2;
INSERT INTO q VALUES (1, 7);
COMMIT;
DELETE FROM q WHERE id = 4;
UPDATE q SET u = 8;
-- @same
