-- A first copy does not go live with other generated values than the publisher's.
-- @subscription
schema = "all"
-- @publisher
CREATE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 * 2';
CREATE TABLE t(id int PRIMARY KEY, g numeric(6, 1) GENERATED ALWAYS AS (f(id) / 3.0) STORED) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
INSERT INTO t VALUES (1), (2);
CREATE OR REPLACE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 * 4';
INSERT INTO t VALUES (3);
CREATE PUBLICATION p FOR TABLE t WITH (publish_via_partition_root);
-- @start
-- @stops in 2 of its rows
-- @publisher
UPDATE t SET id = id;
-- @cli 0 resume s
-- @same
SELECT * FROM t
