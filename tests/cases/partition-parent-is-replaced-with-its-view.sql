-- A view and a foreign key that are made again with the same text lead to the new parent.
-- @publisher
CREATE TABLE a(id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE a_1 PARTITION OF a DEFAULT; INSERT INTO a VALUES (1);
CREATE VIEW shown AS SELECT * FROM a;
CREATE MATERIALIZED VIEW counted AS SELECT count(*) FROM a;
CREATE TABLE child(id int PRIMARY KEY, a int REFERENCES a);
-- @subscription
schema = "all"
-- @start
-- @schema
-- @publisher
BEGIN;
DROP TABLE a CASCADE;
CREATE TABLE a(id int PRIMARY KEY) PARTITION BY LIST (id);
CREATE TABLE a_2 PARTITION OF a DEFAULT; INSERT INTO a VALUES (2);
CREATE VIEW shown AS SELECT * FROM a;
CREATE MATERIALIZED VIEW counted AS SELECT count(*) FROM a;
ALTER TABLE child ADD FOREIGN KEY (a) REFERENCES a;
COMMIT;
-- @same
TABLE shown
-- @cli 0 verify s --schema
