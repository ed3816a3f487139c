-- A partition's new column is not the subscriber's of that name, which has yet to be renamed.
-- @subscription
schema = "all"
-- @publisher
CREATE TABLE sale(id int PRIMARY KEY, s int NOT NULL DEFAULT 1) PARTITION BY RANGE (id);
CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (0) TO (10);
CREATE TABLE sale_2 PARTITION OF sale FOR VALUES FROM (10) TO (20);
INSERT INTO sale(id) VALUES (1), (11);
CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root);
-- @start
-- @wait
-- @kill
-- @publisher
BEGIN;
ALTER TABLE sale RENAME s TO s_old;
ALTER TABLE sale ADD s text NOT NULL DEFAULT 'n';
COMMIT;
UPDATE sale SET s = s_old;
-- @start
-- @same
-- @schema
