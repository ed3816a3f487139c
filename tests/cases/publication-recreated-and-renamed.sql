-- Tables are recreated, renamed, swapped and replaced: first with capture watching, then behind its back.
-- @publisher
SELECT format('CREATE TABLE %I(id int PRIMARY KEY, v text); INSERT INTO %1$I VALUES (%s, %1$L)', name, n)
FROM unnest('{recreated,first_name,a,b,live,next}'::text[]) WITH ORDINALITY t(name, n) \gexec
-- @start
-- @wait
-- @subscriber
ALTER TABLE first_name ADD note text DEFAULT 'ours';
-- @publisher
DROP TABLE recreated;
CREATE TABLE recreated(id int PRIMARY KEY, v text);
INSERT INTO recreated VALUES (10, 'second');
ALTER TABLE first_name RENAME TO second_name;
INSERT INTO second_name VALUES (10, 'renamed');
BEGIN;
ALTER TABLE a RENAME TO spare; ALTER TABLE b RENAME TO a; ALTER TABLE spare RENAME TO b;
COMMIT;
INSERT INTO a VALUES (10, 'swapped');
-- @same
-- @kill
-- @publisher
DROP TABLE recreated;
CREATE TABLE recreated(id int PRIMARY KEY, v text);
ALTER TABLE second_name RENAME TO third_name;
ALTER TABLE a RENAME TO spare; ALTER TABLE b RENAME TO a; ALTER TABLE spare RENAME TO b;
ALTER TABLE live RENAME TO retired; ALTER TABLE next RENAME TO live;
INSERT INTO live VALUES (10, 'replaced');
-- @start
-- @same
-- @expect
SELECT DISTINCT note, to_regclass('first_name'), to_regclass('second_name') FROM third_name;
-- > ours|<null>|<null>
