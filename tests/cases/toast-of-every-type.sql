-- Unchanged large values survive under either identity, and one that is set to null does not.
-- @both
CREATE TABLE keyed(id int PRIMARY KEY, n int, t text, j jsonb, b bytea, a int[]);
ALTER TABLE keyed ALTER t SET STORAGE EXTERNAL, ALTER j SET STORAGE EXTERNAL,
  ALTER b SET STORAGE EXTERNAL, ALTER a SET STORAGE EXTERNAL;
CREATE TABLE whole(LIKE keyed INCLUDING ALL);
ALTER TABLE whole REPLICA IDENTITY FULL;
-- @publisher
INSERT INTO keyed
SELECT g, 0, big, jsonb_build_object('k', big), big::bytea, array_fill(g, '{3000}')
FROM generate_series(1, 4) g, repeat(g::text, 9000) big;
INSERT INTO whole TABLE keyed;
-- @start
-- @wait
-- @publisher
UPDATE keyed SET n = 1;
UPDATE whole SET n = 1;
-- @same
-- @publisher
BEGIN;
UPDATE keyed SET t = NULL WHERE id = 1;
UPDATE whole SET t = NULL WHERE id = 1;
UPDATE keyed SET b = b || b WHERE id = 2;
UPDATE whole SET b = b || b WHERE id = 2;
UPDATE keyed SET id = id + 10 WHERE id < 4;
UPDATE whole SET id = id + 10 WHERE id < 4;
INSERT INTO keyed SELECT 5, n, t, j, b, a FROM keyed WHERE id = 4;
INSERT INTO whole SELECT 5, n, t, j, b, a FROM whole WHERE id = 4;
UPDATE keyed SET n = 2;
UPDATE whole SET n = 2;
COMMIT;
-- @same
