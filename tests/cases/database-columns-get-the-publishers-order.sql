-- The stream shows a later column before a generated one, and hides that a column was dropped and added again.
-- @subscription
schema = "all"
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v int);
CREATE TABLE e(d int PRIMARY KEY, v int) PARTITION BY RANGE (d);
CREATE TABLE e1 PARTITION OF e FOR VALUES FROM (0) TO (10);
CREATE TABLE e2 PARTITION OF e FOR VALUES FROM (10) TO (20);
INSERT INTO e VALUES (1, 1), (11, 11);
-- @start
-- @wait
-- @kill
-- @publisher
ALTER TABLE t ADD g int GENERATED ALWAYS AS (v * 2) STORED;
ALTER TABLE t ADD later text NOT NULL DEFAULT 'a' UNIQUE;
COMMENT ON COLUMN t.later IS 'it comes last';
CREATE VIEW everything AS TABLE t;
INSERT INTO t(id, v, later) VALUES (1, 1, 'b');
ALTER TABLE e ADD n int DEFAULT 4;
INSERT INTO e VALUES (2, 1, 1);
ALTER TABLE e RENAME n TO m;
INSERT INTO e VALUES (12, 1, 1);
ALTER TABLE e DROP v;
ALTER TABLE e ADD v text;
INSERT INTO e VALUES (3, 1, 'a');
-- @start
-- @schema
-- @same
TABLE everything
-- @same
TABLE e
