-- Each partition is defined by itself, and the tree is altered only once: also where a column gives its name to another.
-- @publisher
CREATE TABLE sale(id int, day int, a text, b text, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (0) TO (10);
CREATE TABLE sale_2 PARTITION OF sale FOR VALUES FROM (10) TO (20) PARTITION BY HASH (id);
CREATE TABLE sale_2_all PARTITION OF sale_2 FOR VALUES WITH (modulus 1, remainder 0);
CREATE INDEX sale_a ON sale(a);
INSERT INTO sale VALUES (1, 1, 'a', 'b'), (2, 11, 'a', 'b');
-- @start
-- @schema
-- @publisher
BEGIN;
ALTER TABLE sale DROP b;
ALTER TABLE sale ADD b int NOT NULL DEFAULT 7;
INSERT INTO sale VALUES (3, 1, 'c', 8), (4, 11, 'd', 9);
COMMIT;
-- @same
TABLE sale
-- @schema
-- @publisher
ALTER TABLE sale ALTER b TYPE text USING 'n' || b, ALTER b DROP NOT NULL;
INSERT INTO sale VALUES (5, 11, 'e', NULL);
DROP INDEX sale_a;
-- @same
TABLE sale
-- @schema
