-- The new default partition has the old one's name, and its key has another.
-- @subscription
on_drop = "drop"
-- @publisher
CREATE TABLE sale(id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE sale_rest PARTITION OF sale DEFAULT;
INSERT INTO sale VALUES (1), (11);
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE sale DETACH PARTITION sale_rest;
ALTER TABLE sale_rest RENAME TO tmp;
CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (0) TO (10);
CREATE TABLE sale_rest PARTITION OF sale DEFAULT;
INSERT INTO sale SELECT * FROM tmp;
DROP TABLE tmp;
COMMIT;
-- @same
-- @schema
