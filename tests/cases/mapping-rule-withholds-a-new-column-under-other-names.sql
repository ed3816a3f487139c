-- Two tables swap names, one is rotated, and the other gets a backup. `b.u` has had its extra column from the start.
-- @mapping
unlisted = "copy"
[[table]]
sources = "*.u"
[[column]]
match = "*.*.email"
value = "upper(value)"
-- @publisher
CREATE TABLE s(id int PRIMARY KEY, email text);
CREATE TABLE t(id int PRIMARY KEY, email text, n int);
CREATE TABLE u(id int PRIMARY KEY, email text);
CREATE SCHEMA b;
CREATE TABLE b.u(id int PRIMARY KEY, email text, own text);
INSERT INTO s VALUES (1, 'a');
INSERT INTO t VALUES (2, 'b', 0);
INSERT INTO b.u VALUES (3, 'c', 'mine');
-- @start
-- @wait
-- @publisher
ALTER TABLE s ADD contact text;
ALTER TABLE t ADD other text;
UPDATE s SET contact = email;
UPDATE t SET other = email;
-- @wait
-- @publisher
BEGIN;
ALTER TABLE s RENAME TO x;
ALTER TABLE t RENAME TO s;
ALTER TABLE x RENAME TO t;
COMMIT;
-- @wait
-- @publisher
ALTER TABLE t RENAME TO old;
CREATE TABLE t(LIKE old INCLUDING ALL);
INSERT INTO t TABLE old;
ALTER TABLE s DROP email;
CREATE TABLE backup AS TABLE s;
-- @expect
SELECT old::text FROM old UNION ALL SELECT t::text FROM t UNION ALL SELECT backup::text FROM backup
UNION ALL SELECT u::text FROM b.u
-- > (1,A)
-- > (1,A)
-- > (2,0)
-- > (3,C,mine)
