-- A new root's rows may have gone into a partition of the old one, which must then stay attached.
-- @publisher
CREATE TABLE refilled(id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE refilled_1 PARTITION OF refilled DEFAULT; INSERT INTO refilled VALUES (1);
CREATE TABLE divided(id int PRIMARY KEY); INSERT INTO divided VALUES (1);
CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root);
-- @subscription
schema = "all"
-- @start
-- @same
-- @publisher
DROP TABLE refilled, divided;
CREATE TABLE refilled(id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE refilled_2 PARTITION OF refilled DEFAULT; INSERT INTO refilled VALUES (2);
CREATE TABLE divided(id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE divided_1 PARTITION OF divided DEFAULT; INSERT INTO divided VALUES (2);
-- @same
SELECT ARRAY(TABLE refilled), ARRAY(TABLE divided_1)
