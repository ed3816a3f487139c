-- A table whose parent has a new name has not left it.
-- @publisher
CREATE SCHEMA other;
CREATE TABLE parent(id int PRIMARY KEY, v int DEFAULT 1);
CREATE TABLE heir(PRIMARY KEY (id)) INHERITS (parent);
CREATE TABLE tree(id int PRIMARY KEY, a int, b int) PARTITION BY RANGE (id);
CREATE TABLE leaf PARTITION OF tree FOR VALUES FROM (0) TO (10);
INSERT INTO heir VALUES (1);
INSERT INTO tree VALUES (1, 2, 3);
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE parent SET SCHEMA other;
ALTER TABLE other.parent ADD more int;
INSERT INTO heir VALUES (2);
ALTER TABLE tree RENAME TO forest;
ALTER TABLE forest RENAME a TO c;
ALTER TABLE forest DROP b;
INSERT INTO forest VALUES (2, 4);
COMMIT;
-- @schema
-- @same
