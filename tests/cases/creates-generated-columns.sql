-- The stream leaves a generated column out, so the created table must compute it.
-- @publisher
CREATE TABLE g(id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, twice int GENERATED ALWAYS AS (a * 2) STORED, a int);
INSERT INTO g(a) VALUES (1), (2);
-- @start
-- @same
-- @publisher
INSERT INTO g(a) VALUES (3), (NULL);
UPDATE g SET a = 10 WHERE id = 1;
-- @same
