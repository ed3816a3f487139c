-- @publisher
CREATE TABLE t(id int PRIMARY KEY);
CREATE TABLE u(id int PRIMARY KEY, a int, was_plain int, g int GENERATED ALWAYS AS (a * 2) STORED);
CREATE TABLE v(id int PRIMARY KEY, a int, g int GENERATED ALWAYS AS (a * 2) STORED);
INSERT INTO u VALUES (1, 2, 3);
INSERT INTO v VALUES (1, 2);
CREATE PUBLICATION p FOR TABLE t;
-- @subscription
schema = "all"
-- @start
-- @schema
-- @publisher
BEGIN;
ALTER TABLE u DROP g, DROP was_plain;
ALTER TABLE u ADD g int GENERATED ALWAYS AS (a * 5) STORED, ADD was_plain int GENERATED ALWAYS AS (a * 7) STORED;
ALTER PUBLICATION p ADD TABLE u;
COMMIT;
-- @same
TABLE u;
-- @schema
-- @from 17
-- @publisher
BEGIN;
ALTER TABLE v ALTER g SET EXPRESSION AS (a * 3);
ALTER PUBLICATION p ADD TABLE v;
COMMIT;
-- @same
TABLE v;
