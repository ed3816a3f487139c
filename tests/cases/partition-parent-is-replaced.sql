-- A table that takes a parent's name shows none of its rows, however each is partitioned.
-- @publisher
CREATE TABLE bare(id int PRIMARY KEY, a int) PARTITION BY RANGE (id);
CREATE TABLE bare_1 PARTITION OF bare DEFAULT; INSERT INTO bare VALUES (1, 1);
CREATE TABLE refilled(id int PRIMARY KEY, a int) PARTITION BY RANGE (id);
CREATE TABLE refilled_1 PARTITION OF refilled DEFAULT; INSERT INTO refilled VALUES (1, 1);
CREATE TABLE again(id int PRIMARY KEY, a int) PARTITION BY RANGE (id);
CREATE TABLE again_1 PARTITION OF again DEFAULT; INSERT INTO again VALUES (1, 1);
CREATE TABLE rekeyed(id int PRIMARY KEY, a int) PARTITION BY RANGE (id);
CREATE TABLE rekeyed_1 PARTITION OF rekeyed DEFAULT; INSERT INTO rekeyed VALUES (1, 1);
CREATE TABLE flattened(id int PRIMARY KEY, a int) PARTITION BY RANGE (id);
CREATE TABLE flattened_1 PARTITION OF flattened DEFAULT; INSERT INTO flattened VALUES (1, 1);
CREATE TABLE was_bare(id int PRIMARY KEY, a int) PARTITION BY RANGE (id);
CREATE TABLE divided(id int PRIMARY KEY, a int); INSERT INTO divided VALUES (1, 1);
-- @start
-- @same
-- @publisher
DROP TABLE bare, refilled, again, rekeyed, flattened, was_bare, divided;
CREATE TABLE bare(id int PRIMARY KEY, a int) PARTITION BY RANGE (id);
CREATE TABLE refilled(id int PRIMARY KEY, a int) PARTITION BY RANGE (id);
CREATE TABLE refilled_2 PARTITION OF refilled DEFAULT; INSERT INTO refilled VALUES (2, 2);
CREATE TABLE again(id int PRIMARY KEY, a int) PARTITION BY RANGE (id);
CREATE TABLE again_1 PARTITION OF again DEFAULT; INSERT INTO again VALUES (2, 2);
CREATE TABLE rekeyed(id int PRIMARY KEY, a int) PARTITION BY LIST (id);
CREATE TABLE rekeyed_1 PARTITION OF rekeyed FOR VALUES IN (2, 3); INSERT INTO rekeyed VALUES (2, 2);
CREATE TABLE flattened(id int PRIMARY KEY, a int); INSERT INTO flattened VALUES (2, 2);
CREATE TABLE was_bare(id int PRIMARY KEY, a int); INSERT INTO was_bare VALUES (2, 2);
CREATE TABLE divided(id int PRIMARY KEY, a int) PARTITION BY RANGE (id);
CREATE TABLE divided_1 PARTITION OF divided DEFAULT; INSERT INTO divided VALUES (2, 2);
-- @wait
-- @publisher
INSERT INTO again VALUES (3, 3); INSERT INTO rekeyed VALUES (3, 3); INSERT INTO flattened VALUES (3, 3);
-- @same
SELECT ARRAY(SELECT id FROM bare ORDER BY 1), ARRAY(SELECT id FROM refilled ORDER BY 1), ARRAY(SELECT id FROM again ORDER BY 1),
  ARRAY(SELECT id FROM rekeyed ORDER BY 1), ARRAY(SELECT id FROM flattened ORDER BY 1),
  ARRAY(SELECT id FROM was_bare), ARRAY(SELECT id FROM divided)
-- @cli 0 verify s --schema
