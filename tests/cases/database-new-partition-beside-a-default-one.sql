-- Rows that come through the root before their partition is known do not stay in the default one.
-- @subscription
schema = "all"
-- @publisher
CREATE TABLE e(d int PRIMARY KEY, "a'b" text, g int GENERATED ALWAYS AS (d * 2) STORED) PARTITION BY RANGE (d);
CREATE TABLE rest PARTITION OF e DEFAULT;
INSERT INTO e VALUES (1, 'x');
CREATE PUBLICATION p FOR TABLE e WITH (publish_via_partition_root);
-- @start
-- @wait
-- @publisher
BEGIN;
CREATE TABLE e1 PARTITION OF e FOR VALUES FROM (10) TO (20);
INSERT INTO e VALUES (2, 'y'), (11, 'z');
COMMIT;
-- @schema
-- @same
SELECT tableoid::regclass::text, * FROM e
