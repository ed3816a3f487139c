-- A partition that a foreign key refers to must be detached before it can be dropped.
-- @subscription
schema = "all"
on_drop = "drop"
-- @publisher
CREATE TABLE sale(id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (0) TO (10);
CREATE TABLE sale_2 PARTITION OF sale FOR VALUES FROM (10) TO (20);
INSERT INTO sale(id) VALUES (1), (11);
CREATE TABLE line(id int PRIMARY KEY, sale int REFERENCES sale);
-- @start
-- @wait
-- @publisher
CREATE TABLE merged(LIKE sale INCLUDING ALL);
INSERT INTO merged SELECT * FROM sale;
BEGIN;
ALTER TABLE sale DETACH PARTITION sale_1;
ALTER TABLE sale DETACH PARTITION sale_2;
ALTER TABLE sale ATTACH PARTITION merged FOR VALUES FROM (0) TO (20);
DROP TABLE sale_1, sale_2;
ALTER TABLE merged RENAME TO sale_1;
COMMIT;
INSERT INTO sale VALUES (15);
-- @same
-- @schema
