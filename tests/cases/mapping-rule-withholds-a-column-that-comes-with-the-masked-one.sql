-- One definition brings the table's first masked column, one before it and one after it. In `u` a rename does.
-- @mapping
unlisted = "copy"
column = [{ match = "*.*.email", value = "upper(value)", optional = true }]
-- @publisher
CREATE TABLE t(id int PRIMARY KEY);
CREATE TABLE u(id int PRIMARY KEY, mail text, n int);
INSERT INTO t VALUES (1);
INSERT INTO u VALUES (2, 'secret', 0);
-- @start
-- @wait
-- @publisher
ALTER TABLE t ADD early int, ADD email text, ADD contact text;
UPDATE t SET early = 0, email = 'secret', contact = 'secret';
BEGIN;
ALTER TABLE u RENAME mail TO email;
ALTER TABLE u ADD contact text;
UPDATE u SET contact = email;
COMMIT;
-- @expect
SELECT t::text FROM t UNION ALL SELECT u::text FROM u
-- > (1,0,SECRET)
-- > (2,SECRET,0)
