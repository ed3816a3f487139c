-- An ALTER PUBLICATION that is rolled back neither adds a table nor drops one.
-- @publisher
CREATE TABLE member(id int PRIMARY KEY);
CREATE TABLE outsider(id int PRIMARY KEY);
CREATE PUBLICATION p FOR TABLE member;
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER PUBLICATION p SET TABLE outsider;
INSERT INTO outsider VALUES (1);
ROLLBACK;
BEGIN;
INSERT INTO member VALUES (1);
SAVEPOINT before;
ALTER PUBLICATION p SET TABLE outsider;
INSERT INTO outsider VALUES (2);
ROLLBACK TO before;
INSERT INTO member VALUES (2);
INSERT INTO outsider VALUES (3);
COMMIT;
-- @same
-- @expect
SELECT to_regclass('outsider');
-- > <null>
