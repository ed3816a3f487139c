-- A check is dropped and made again between two readings, and a row that it forbids lives in between.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, n int CONSTRAINT positive CHECK (n > 0), m int NOT NULL);
-- @subscription
batch_size = "1B"
-- @start
-- @wait
-- @kill
-- @publisher
ALTER TABLE t DROP CONSTRAINT positive, ALTER m DROP NOT NULL;
INSERT INTO t VALUES (1, -1, 1);
INSERT INTO t VALUES (2, 1, NULL);
UPDATE t SET n = 1, m = 1;
ALTER TABLE t ADD CONSTRAINT positive CHECK (n > 0), ALTER m SET NOT NULL;
-- @start
-- @same
-- @schema
