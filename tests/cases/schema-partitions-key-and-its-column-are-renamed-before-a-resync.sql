-- It is the same key, though both its name and its text have changed.
-- @publisher
CREATE TABLE sale(id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (0) TO (10);
CREATE TABLE sale_2 PARTITION OF sale FOR VALUES FROM (10) TO (20);
INSERT INTO sale(id) VALUES (1), (11);
-- @start
-- @wait
-- @kill
-- @publisher
ALTER TABLE sale RENAME id TO sale_id;
ALTER INDEX sale_1_pkey RENAME TO sale_1_key;
-- @cli 0 resync s --yes
-- @start
-- @same
-- @schema
