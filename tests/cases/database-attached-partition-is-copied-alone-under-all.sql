-- Through the root, an attached partition is copied by itself: a row that was changed on the subscriber stays so.
-- @subscription
schema = "all"
-- @publisher
CREATE TABLE e(d int PRIMARY KEY, v int) PARTITION BY RANGE (d);
CREATE TABLE e1 PARTITION OF e FOR VALUES FROM (0) TO (1000);
INSERT INTO e SELECT n, 0 FROM generate_series(0, 99) n;
CREATE PUBLICATION p FOR TABLE e WITH (publish_via_partition_root);
-- @start
-- @wait
-- @subscriber
UPDATE e SET v = -1 WHERE d = 0;
-- @load 4
\set d random(1, 99)
UPDATE e SET v = v + 1 WHERE d = :d;
-- @publisher
CREATE TABLE e2(LIKE e INCLUDING ALL);
INSERT INTO e2 SELECT n, n FROM generate_series(1000, 1099) n;
ALTER TABLE e ATTACH PARTITION e2 FOR VALUES FROM (1000) TO (2000);
DELETE FROM e WHERE d = 5;
-- @join
-- @same
SELECT * FROM e WHERE d > 0
-- @expect
SELECT v FROM e WHERE d = 0
-- > -1
-- @publisher
CREATE TABLE e3(LIKE e INCLUDING ALL);
INSERT INTO e3 SELECT n, n FROM generate_series(2000, 2099) n;
ALTER TABLE e ATTACH PARTITION e3 FOR VALUES FROM (2000) TO (3000);
UPDATE e SET v = 0 WHERE d = 2000;
-- @same
SELECT * FROM e WHERE d > 0
