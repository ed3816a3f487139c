-- A row that enters a filter has its large value only under FULL identity. Without it, a table that is no mirror stops.
-- @publisher
CREATE TABLE whole(id int PRIMARY KEY, body text);
CREATE TABLE keyed(id int PRIMARY KEY, body text);
ALTER TABLE whole ALTER body SET STORAGE EXTERNAL, REPLICA IDENTITY FULL;
ALTER TABLE keyed ALTER body SET STORAGE EXTERNAL;
INSERT INTO whole VALUES (1, repeat('x', 9000));
INSERT INTO keyed TABLE whole;
-- @from 15
-- @publisher
CREATE PUBLICATION p FOR TABLE whole WHERE (id > 10), keyed WHERE (id > 10) WITH (publish = 'insert, update');
-- @before 15
-- @mapping
table = [{ source = "whole", where = "id > 10" }]
-- @any
-- @start
-- @wait
-- @publisher
UPDATE whole SET id = 11;
-- @same
TABLE whole;
-- @before 15
-- @kill
-- @mapping
table = [{ source = "whole", where = "id > 10" }, { source = "keyed", where = "id > 10" }]
-- @start
-- @any
-- @publisher
UPDATE keyed SET id = 11;
-- @stops keyed FULL
