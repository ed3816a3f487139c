-- A partition keeps its parent's foreign keys when it is detached, and no reading sees these on it before they go.
-- @subscription
schema = "all"
-- @publisher
CREATE TABLE shop(id int PRIMARY KEY);
CREATE TABLE sale(id int PRIMARY KEY, a int CONSTRAINT a REFERENCES shop, b int CONSTRAINT b REFERENCES shop,
    c int CONSTRAINT c REFERENCES shop, d int CONSTRAINT d REFERENCES shop) PARTITION BY RANGE (id);
CREATE TABLE sale_low PARTITION OF sale FOR VALUES FROM (0) TO (10);
CREATE TABLE sale_high PARTITION OF sale FOR VALUES FROM (10) TO (20) PARTITION BY HASH (id);
CREATE TABLE sale_all PARTITION OF sale_high FOR VALUES WITH (MODULUS 1, REMAINDER 0);
INSERT INTO shop VALUES (1);
INSERT INTO sale VALUES (1, 1, 1, 1, 1), (11, 1, 1, 1, 1);
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE sale DROP CONSTRAINT a;
ALTER TABLE sale DETACH PARTITION sale_low;
ALTER TABLE sale DETACH PARTITION sale_high;
ALTER TABLE sale_low DROP CONSTRAINT b;
ALTER TABLE sale_high DROP CONSTRAINT b;
ALTER TABLE sale_low RENAME CONSTRAINT c TO renamed;
COMMIT;
-- @same
-- @schema
