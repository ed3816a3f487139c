-- One source feeds two targets, and one target has two sources, so a truncate must not empty it.
-- @publisher
CREATE TABLE a(id int PRIMARY KEY, v int);
CREATE TABLE b(id int PRIMARY KEY, v int);
CREATE TABLE left_out(id int PRIMARY KEY);
INSERT INTO a VALUES (1, 1);
INSERT INTO b VALUES (11, 11);
-- @mapping
[[table]]
source = "a"
target = "together"
[[table]]
source = "a"
target = "alone"
[[table]]
source = "b"
target = "together"
-- @start
-- @wait
-- @publisher
INSERT INTO a VALUES (2, 2);
UPDATE b SET v = 12;
INSERT INTO left_out VALUES (1);
-- @expect
SELECT *, to_regclass('left_out') IS NULL FROM together UNION ALL SELECT *, false FROM alone;
-- > 1|1|t
-- > 2|2|t
-- > 11|12|t
-- > 1|1|f
-- > 2|2|f
-- @cli 1 verify s left_out
-- @subscriber
UPDATE together SET v = 0;
-- @cli 0 resync s --yes
-- @expect
SELECT sum(v) FROM together;
-- > 15
-- @publisher
TRUNCATE b;
-- @stops together truncate
