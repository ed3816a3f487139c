-- A change of type rebuilds each index under a new id, so no reading shows the rename as one.
-- @subscription
schema = "all"
-- @publisher
CREATE TABLE sale(id int PRIMARY KEY, n int, UNIQUE (id, n)) PARTITION BY RANGE (id);
CREATE TABLE sale_low PARTITION OF sale FOR VALUES FROM (0) TO (10);
CREATE TABLE sale_high PARTITION OF sale FOR VALUES FROM (10) TO (20) PARTITION BY HASH (id);
CREATE TABLE sale_all PARTITION OF sale_high FOR VALUES WITH (MODULUS 1, REMAINDER 0);
CREATE INDEX by_n ON sale(n);
INSERT INTO sale VALUES (1, 1), (11, 1);
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE sale ALTER COLUMN n TYPE bigint;
ALTER INDEX sale_low_n_idx RENAME TO low_by_n;
ALTER INDEX sale_high_n_idx RENAME TO high_by_n;
ALTER INDEX sale_all_n_idx RENAME TO all_by_n;
ALTER TABLE sale_low RENAME CONSTRAINT sale_low_id_n_key TO low_once;
COMMIT;
-- @same
-- @schema
-- @publisher
BEGIN;
ALTER TABLE sale ALTER COLUMN n TYPE numeric;
ALTER INDEX IF EXISTS sale_low_n_idx RENAME TO low_by_n;
COMMIT;
-- @same
-- @schema
