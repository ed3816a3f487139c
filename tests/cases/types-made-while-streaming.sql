-- Types and labels that did not exist when the services started.
-- @both
CREATE TABLE t(id int PRIMARY KEY);
-- @start
-- @wait
-- @publisher
INSERT INTO t VALUES (1);
-- @wait
-- @subscriber
CREATE TYPE e AS ENUM ('a', 'b');
CREATE DOMAIN d AS e[];
CREATE TYPE c AS (x int, y d);
ALTER TABLE t ADD e e, ADD d d, ADD c c;
-- @publisher
CREATE TYPE e AS ENUM ('a');
CREATE DOMAIN d AS e[];
CREATE TYPE c AS (x int, y d);
ALTER TABLE t ADD e e, ADD d d, ADD c c;
INSERT INTO t VALUES (2, 'a', '{a}', '(1,{a})');
-- @same
-- @publisher
ALTER TYPE e ADD VALUE 'b';
UPDATE t SET e = 'b', d = '{a,b}', c = '(2,"{b,NULL}")';
-- @same
