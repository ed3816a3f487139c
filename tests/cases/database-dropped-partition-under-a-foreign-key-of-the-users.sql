-- It can be dropped only once it is detached, whoever made the foreign key.
-- @subscription
schema = "all"
on_drop = "drop"
-- @publisher
CREATE TABLE sale(id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (0) TO (10);
CREATE TABLE sale_2 PARTITION OF sale FOR VALUES FROM (10) TO (20);
INSERT INTO sale VALUES (1), (11);
-- @start
-- @wait
-- @subscriber
CREATE TABLE mine(s int REFERENCES sale);
INSERT INTO mine VALUES (11);
-- @kill
-- @publisher
ALTER TABLE sale DETACH PARTITION sale_1;
DROP TABLE sale_1;
INSERT INTO sale VALUES (12);
-- @start
-- @same
SELECT id FROM sale
-- @subscriber
DROP TABLE mine;
-- @schema
