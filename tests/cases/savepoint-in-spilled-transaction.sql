-- The transaction outgrows the decoder's memory before part of it is rolled back.
-- @both
CREATE TABLE t(id int PRIMARY KEY);
-- @publisher
ALTER DATABASE :"DBNAME" SET logical_decoding_work_mem = '64kB';
-- @start
-- @wait
-- @publisher
BEGIN;
INSERT INTO t SELECT generate_series(1, 5000);
SAVEPOINT s;
INSERT INTO t SELECT generate_series(5001, 10000);
ROLLBACK TO s;
INSERT INTO t VALUES (0);
COMMIT;
BEGIN;
INSERT INTO t SELECT generate_series(5001, 10000);
ROLLBACK;
-- @same
