-- No reading of the catalog sees the new name.
-- @subscription
on_drop = "drop"
-- @publisher
CREATE TABLE stays(id int PRIMARY KEY);
CREATE TABLE goes(id int PRIMARY KEY);
-- @start
-- @wait
-- @kill
-- @publisher
ALTER TABLE goes RENAME TO going;
INSERT INTO going VALUES (1);
DROP TABLE going;
-- @start
-- @same
SELECT tablename FROM pg_tables WHERE schemaname = 'public'
