-- Tables that a second route could affect, and that would stop at any doubt.
-- @from 15
-- @publisher
CREATE SCHEMA crm;
CREATE TABLE t(id int PRIMARY KEY);
CREATE TABLE a(id int PRIMARY KEY);
CREATE TABLE b(id int PRIMARY KEY);
CREATE TABLE m(id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE m1 PARTITION OF m DEFAULT;
CREATE PUBLICATION p FOR TABLE t WHERE (id < 10), m, a WITH (publish = 'insert');
CREATE PUBLICATION q FOR TABLE a, TABLES IN SCHEMA crm;
-- @start
-- @wait
-- @kill
-- @publisher
ALTER PUBLICATION p SET TABLE t WHERE (id < 10), m, b;
ALTER PUBLICATION q DROP TABLES IN SCHEMA crm;
BEGIN;
ALTER PUBLICATION p ADD TABLES IN SCHEMA public;
ALTER PUBLICATION p SET TABLE m1 WHERE (id < 10);
ROLLBACK;
-- @start
-- @wait
-- @publisher
DROP PUBLICATION q;
ANALYZE pg_publication_rel, pg_publication_namespace;
-- @wait
-- @publisher
ALTER PUBLICATION p DROP TABLE b;
SELECT pg_stat_reset();
INSERT INTO m VALUES (1);
-- @same
TABLE m1;
