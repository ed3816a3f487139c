-- While capture is down, a listed table and one in a schema leave the publication, change, and come back.
-- @publisher
CREATE SCHEMA sales;
CREATE TABLE listed(id int PRIMARY KEY);
CREATE TABLE sales.moved(id int PRIMARY KEY);
INSERT INTO listed VALUES (1), (2);
INSERT INTO sales.moved VALUES (1), (2);
CREATE PUBLICATION p FOR TABLE listed;
-- @from 15
-- @publisher
ALTER PUBLICATION p ADD TABLES IN SCHEMA sales;
-- @any
-- @start
-- @wait
-- @kill
-- @publisher
ALTER PUBLICATION p DROP TABLE listed;
UPDATE listed SET id = 3 WHERE id = 1;
ALTER PUBLICATION p ADD TABLE listed;
DELETE FROM listed WHERE id = 3;
ALTER TABLE sales.moved SET SCHEMA public;
DELETE FROM moved WHERE id = 1;
ALTER TABLE moved SET SCHEMA sales;
-- @start
-- @same
