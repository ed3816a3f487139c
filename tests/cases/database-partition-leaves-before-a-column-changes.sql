-- A detached table keeps its columns and values, whatever becomes of its parent's a moment later.
-- @publisher
CREATE TABLE added(d int PRIMARY KEY, v text) PARTITION BY RANGE (d);
CREATE TABLE added_1 PARTITION OF added FOR VALUES FROM (0) TO (10);
CREATE TABLE added_2 PARTITION OF added FOR VALUES FROM (10) TO (20);
INSERT INTO added VALUES (1, 'keep me'), (11, 'x');
CREATE TABLE dropped(d int PRIMARY KEY, v text) PARTITION BY RANGE (d);
CREATE TABLE dropped_1 PARTITION OF dropped FOR VALUES FROM (0) TO (10);
CREATE TABLE dropped_2 PARTITION OF dropped FOR VALUES FROM (10) TO (20);
INSERT INTO dropped VALUES (1, 'keep me'), (11, 'x');
CREATE TABLE renamed(d int PRIMARY KEY, v text) PARTITION BY RANGE (d);
CREATE TABLE renamed_1 PARTITION OF renamed FOR VALUES FROM (0) TO (10);
CREATE TABLE renamed_2 PARTITION OF renamed FOR VALUES FROM (10) TO (20);
INSERT INTO renamed VALUES (1, 'keep me'), (11, 'x');
CREATE TABLE filled(d int PRIMARY KEY, v text) PARTITION BY RANGE (d);
CREATE TABLE filled_1 PARTITION OF filled FOR VALUES FROM (0) TO (10);
CREATE TABLE filled_2 PARTITION OF filled FOR VALUES FROM (10) TO (20);
INSERT INTO filled VALUES (1, 'keep me'), (11, 'x');
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE added DETACH PARTITION added_1; ALTER TABLE added ADD n int; INSERT INTO added VALUES (12, 'y', 1);
ALTER TABLE dropped DETACH PARTITION dropped_1; ALTER TABLE dropped DROP v; INSERT INTO dropped VALUES (12);
ALTER TABLE renamed DETACH PARTITION renamed_1; ALTER TABLE renamed RENAME v TO w; INSERT INTO renamed VALUES (12, 'y');
ALTER TABLE filled DETACH PARTITION filled_1; ALTER TABLE filled ADD n int NOT NULL DEFAULT 3;
ALTER TABLE filled ALTER n DROP DEFAULT; INSERT INTO filled VALUES (12, 'y', 1);
COMMIT;
-- @same
-- @same
SELECT * FROM added, dropped, renamed, filled, added_1, dropped_1, renamed_1, filled_1
-- @cli 0 verify s --schema
