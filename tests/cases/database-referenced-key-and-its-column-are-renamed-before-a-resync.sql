-- It is the same key, though both its name and its text have changed.
-- @subscription
schema = "all"
-- @publisher
CREATE TABLE sale(id int PRIMARY KEY);
INSERT INTO sale VALUES (1), (11);
CREATE TABLE line(id int PRIMARY KEY, sale int REFERENCES sale);
INSERT INTO line VALUES (1, 1), (2, 11);
-- @start
-- @wait
-- @kill
-- @publisher
ALTER TABLE sale RENAME id TO sale_id;
ALTER INDEX sale_pkey RENAME TO sale_key;
-- @cli 0 resync s --yes
-- @start
-- @same
-- @schema
