-- The catalog forgets what old rows were given once the table is rewritten, and capture is not there to see it before.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY);
CREATE TABLE vacuumed(id int PRIMARY KEY);
INSERT INTO t VALUES (1);
INSERT INTO vacuumed VALUES (1);
-- @start
-- @wait
-- @kill
-- @publisher
ALTER TABLE t ADD c int DEFAULT 7;
ALTER TABLE t ALTER c SET DEFAULT 8;
ALTER TABLE t ADD r float8 DEFAULT random();
INSERT INTO t VALUES (2);
ALTER TABLE vacuumed ADD c int DEFAULT 7;
ALTER TABLE vacuumed ALTER c SET DEFAULT 8;
VACUUM FULL vacuumed;
INSERT INTO vacuumed VALUES (2);
-- @start
-- @same
