-- The stream describes each table in the same words before and after.
-- @publisher
CREATE TABLE filled(id int PRIMARY KEY, v int);
CREATE TABLE emptied(id int PRIMARY KEY, v int);
CREATE TABLE swapped(id int PRIMARY KEY, v int);
CREATE TABLE renamed(id int PRIMARY KEY, v int);
CREATE TABLE shifted(id int PRIMARY KEY, a int, b int);
CREATE TABLE twice(id int PRIMARY KEY);
CREATE TABLE displaced(id int PRIMARY KEY, note text, v int);
CREATE TABLE nested(id int PRIMARY KEY, v int);
CREATE TABLE retyped(id int PRIMARY KEY, v varchar(9));
INSERT INTO filled VALUES (1, 1), (2, 2);
INSERT INTO renamed VALUES (1, 1);
INSERT INTO shifted VALUES (1, 1, 2);
-- @start
-- @wait
-- @publisher
BEGIN; ALTER TABLE filled DROP v; ALTER TABLE filled ADD v int; UPDATE filled SET v = id * 100; COMMIT;
BEGIN; INSERT INTO emptied VALUES (1, 1); ALTER TABLE emptied DROP v; ALTER TABLE emptied ADD v int; COMMIT;
BEGIN; SAVEPOINT s;
ALTER TABLE nested DROP v; ALTER TABLE nested ADD v int; INSERT INTO nested VALUES (1, 1); ALTER TABLE nested RENAME v TO w;
COMMIT;
-- @same
-- @kill
-- @publisher
ALTER TABLE retyped DROP v; ALTER TABLE retyped ADD v varchar(9); INSERT INTO retyped VALUES (1, 'new');
ALTER TABLE retyped ALTER v TYPE text;
ALTER TABLE swapped ADD v2 int DEFAULT 7; ALTER TABLE swapped DROP v; ALTER TABLE swapped RENAME v2 TO v;
INSERT INTO swapped VALUES (1, 400);
ALTER TABLE renamed DROP v; ALTER TABLE renamed ADD v int; UPDATE renamed SET v = 5; ALTER TABLE renamed RENAME v TO w;
ALTER TABLE shifted DROP a; ALTER TABLE shifted RENAME b TO a; ALTER TABLE shifted ADD b int;
INSERT INTO shifted VALUES (2, 3, 4);
ALTER TABLE twice ADD w int DEFAULT 7; INSERT INTO twice VALUES (1, 300);
ALTER TABLE twice DROP w; ALTER TABLE twice ADD w int DEFAULT 8; INSERT INTO twice VALUES (2, 400);
BEGIN;
ALTER TABLE displaced RENAME note TO remark; INSERT INTO displaced VALUES (1, 'x', 9);
ALTER TABLE displaced RENAME v TO old; ALTER TABLE displaced ADD v int;
COMMIT;
-- @start
-- @same
-- @schema
