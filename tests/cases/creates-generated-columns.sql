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
-- @from 18
-- @publisher
CREATE TABLE v(id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) VIRTUAL);
INSERT INTO v VALUES (1);
-- @same
-- @publisher
ALTER PUBLICATION p SET (publish_generated_columns = stored);
INSERT INTO g(a) VALUES (4);
INSERT INTO v VALUES (2);
-- @same
