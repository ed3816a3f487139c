-- Tables join a published schema by being created in it or moved into it, and leave it by being moved out.
-- Before version 15, each has to be named.
-- @publisher
CREATE SCHEMA sales;
CREATE TABLE sales.old(id int PRIMARY KEY);
CREATE TABLE sales.leaver(id int PRIMARY KEY);
CREATE TABLE mover(id int PRIMARY KEY);
CREATE TABLE listed(id int PRIMARY KEY);
CREATE TABLE private(id int PRIMARY KEY);
INSERT INTO sales.old VALUES (1);
INSERT INTO mover VALUES (1);
INSERT INTO private VALUES (1);
-- @from 15
-- @publisher
CREATE PUBLICATION p FOR TABLE listed, TABLES IN SCHEMA sales;
-- @before 15
-- @publisher
CREATE PUBLICATION p FOR TABLE listed, sales.old, sales.leaver;
-- @any
-- @start
-- @same
-- @publisher
CREATE TABLE sales.new(id int PRIMARY KEY);
INSERT INTO sales.new VALUES (1);
ALTER TABLE mover SET SCHEMA sales;
INSERT INTO sales.mover VALUES (2);
INSERT INTO sales.leaver VALUES (1);
-- @before 15
-- @publisher
ALTER PUBLICATION p SET TABLE listed, sales.old, sales.new, sales.mover;
-- @any
-- @publisher
ALTER TABLE sales.leaver SET SCHEMA public;
INSERT INTO leaver VALUES (2);
INSERT INTO listed VALUES (1);
-- @same
-- @expect
SELECT id, to_regclass('private'), to_regclass('public.leaver') FROM sales.leaver;
-- > 1|<null>|<null>
