-- One family has a published member, whose definition alters them all. The other has none yet.
-- @publisher
CREATE TABLE half(id int PRIMARY KEY, a int, b int) PARTITION BY RANGE (id);
CREATE TABLE half_1 PARTITION OF half FOR VALUES FROM (0) TO (5);
CREATE TABLE half_2 PARTITION OF half FOR VALUES FROM (5) TO (10);
CREATE TABLE whole(id int PRIMARY KEY, a int, b int) PARTITION BY RANGE (id);
CREATE TABLE whole_1 PARTITION OF whole FOR VALUES FROM (0) TO (5);
CREATE TABLE whole_2 PARTITION OF whole FOR VALUES FROM (5) TO (10);
INSERT INTO half VALUES (1, 2, 3), (5, 6, 7);
INSERT INTO whole TABLE half;
CREATE PUBLICATION p FOR TABLE half_1;
-- @subscription
schema = "all"
-- @start
-- @schema
-- @publisher
BEGIN;
ALTER TABLE whole DROP a;
ALTER TABLE whole RENAME b TO a;
ALTER PUBLICATION p ADD TABLE whole;
COMMIT;
-- @same
-- @schema
-- @publisher
BEGIN;
ALTER TABLE half RENAME a TO swap;
ALTER TABLE half RENAME b TO a;
ALTER TABLE half RENAME swap TO b;
ALTER PUBLICATION p ADD TABLE half_2;
COMMIT;
-- @same
-- @schema
