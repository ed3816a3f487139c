-- A change of type checks the foreign key again, while only one of the two tables has been reconciled.
-- @subscription
schema = "all"
-- @publisher
CREATE TABLE line(id int PRIMARY KEY, sale int);
CREATE TABLE sale(id int PRIMARY KEY);
ALTER TABLE line ADD FOREIGN KEY (sale) REFERENCES sale;
INSERT INTO sale VALUES (1);
INSERT INTO line VALUES (1, 1);
-- @start
-- @wait
-- @kill
-- @publisher
ALTER TABLE sale ALTER id TYPE bigint;
ALTER TABLE line ALTER sale TYPE bigint;
INSERT INTO sale VALUES (5000000000);
UPDATE line SET sale = 5000000000;
DELETE FROM sale WHERE id = 1;
-- @cli 0 resync s --yes
-- @start
-- @same
-- @schema
