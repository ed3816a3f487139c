-- Tables that are no mirrors would stop at any doubt.
-- @publisher
CREATE TABLE t(id int PRIMARY KEY);
CREATE TABLE toasted(id int PRIMARY KEY, v text);
CREATE TABLE fresh(id int PRIMARY KEY);
CREATE TABLE unused(id int);
CREATE TABLE reloaded(id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1);
INSERT INTO toasted VALUES (1);
INSERT INTO reloaded VALUES (1);
ALTER TABLE t ADD flag boolean DEFAULT false;
CREATE PUBLICATION p FOR ALL TABLES WITH (publish = 'insert, truncate');
-- @start
-- @wait
-- @publisher
INSERT INTO fresh VALUES (1);
VACUUM FULL t, toasted, fresh, unused;
BEGIN;
ALTER TABLE reloaded ALTER v SET DEFAULT 5;
SAVEPOINT nested;
TRUNCATE reloaded;
INSERT INTO reloaded VALUES (2);
COMMIT;
-- @same
-- @kill
-- @publisher
ALTER TABLE t ADD n int DEFAULT 7, ADD absent int;
ALTER TABLE t ALTER n SET DEFAULT 8;
ALTER TABLE toasted ADD words text[] DEFAULT '{"a b",c}', ALTER v SET STATISTICS 10;
VACUUM FULL t, toasted;
-- @start
-- @same
-- @publisher
ALTER TABLE t ALTER n TYPE int USING n * 2;
VACUUM FULL t;
-- @stops public.t rewrote
