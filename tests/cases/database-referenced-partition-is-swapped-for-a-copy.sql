-- Rows refer to the old partition all along, so the foreign key has to make way.
-- @subscription
schema = "all"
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
BEGIN;
CREATE TABLE fresh(LIKE sale INCLUDING ALL);
INSERT INTO fresh SELECT * FROM sale_2;
ALTER TABLE line DROP CONSTRAINT line_sale_fkey;
ALTER TABLE sale DETACH PARTITION sale_2;
ALTER TABLE sale ATTACH PARTITION fresh FOR VALUES FROM (10) TO (20);
ALTER TABLE line ADD FOREIGN KEY (sale) REFERENCES sale;
COMMIT;
INSERT INTO sale VALUES (12);
-- @same
-- @schema
