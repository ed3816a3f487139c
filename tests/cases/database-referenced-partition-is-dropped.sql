-- One reading shows both the detach and the drop.
-- @subscription
schema = "all"
on_drop = "drop"
-- @publisher
CREATE TABLE sale(id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (0) TO (10);
CREATE TABLE sale_2 PARTITION OF sale FOR VALUES FROM (10) TO (20);
INSERT INTO sale(id) VALUES (1), (11);
CREATE TABLE line(id int PRIMARY KEY, sale int REFERENCES sale);
INSERT INTO line VALUES (1, 1), (2, 11);
-- @start
-- @wait
-- @publisher
DELETE FROM line WHERE sale < 10;
ALTER TABLE sale DETACH PARTITION sale_1;
DROP TABLE sale_1;
-- @same
-- @schema
