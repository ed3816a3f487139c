-- The subscriber has the tables from when they were not published, with the columns that they had then.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY);
CREATE TYPE mood AS ENUM ('low');
CREATE TABLE grown(id int PRIMARY KEY, m mood);
CREATE TABLE changed(id int PRIMARY KEY, a int, b text, gone int NOT NULL, small int);
CREATE INDEX ON changed(a);
CREATE VIEW shown AS SELECT a, b FROM changed;
CREATE TABLE old(id int PRIMARY KEY);
INSERT INTO changed VALUES (1, 2, 'three', 4, 5);
CREATE PUBLICATION p FOR TABLE t;
-- @subscription
schema = "all"
-- @start
-- @schema
-- @publisher
BEGIN;
ALTER TYPE mood RENAME TO temper;
ALTER TABLE grown ADD more int;
CREATE TABLE heir(PRIMARY KEY (id)) INHERITS (grown);
ALTER TABLE changed RENAME a TO swap;
ALTER TABLE changed RENAME b TO a;
ALTER TABLE changed RENAME swap TO b;
ALTER TABLE changed DROP gone, ALTER small TYPE bigint;
ALTER TABLE old RENAME TO new;
ALTER TABLE new ADD more int;
INSERT INTO grown VALUES (1, 'low', 2);
INSERT INTO heir VALUES (2, 'low', 3);
INSERT INTO changed VALUES (2, 3, 'four', 5000000000);
INSERT INTO new VALUES (1, 2);
ALTER PUBLICATION p ADD TABLE grown, changed, new;
COMMIT;
-- @same
-- @schema
-- @cli 0 verify s
