-- The rows are outside a bound that the subscriber's table still has through its parent.
-- The new view brings the table into a pass that has no use for its former parent.
-- @subscription
schema = "all"
-- @publisher
CREATE TABLE sale(id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE sale_low PARTITION OF sale FOR VALUES FROM (0) TO (10);
CREATE TABLE sale_high PARTITION OF sale FOR VALUES FROM (10) TO (20) PARTITION BY HASH (id);
CREATE TABLE sale_even PARTITION OF sale_high FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE sale_odd PARTITION OF sale_high FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO sale VALUES (1), (11);
-- @start
-- @wait
-- @kill
-- @publisher
ALTER TABLE sale DETACH PARTITION sale_high;
CREATE MATERIALIZED VIEW m AS SELECT count(*) FROM sale_high;
INSERT INTO sale_high SELECT generate_series(30, 39);
-- @cli 0 resync s --yes
-- @start
-- @same
-- @schema
