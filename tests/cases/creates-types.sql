-- The schemas and types that a missing table needs are created, each after those it needs.
-- @publisher
CREATE SCHEMA kinds;
CREATE SCHEMA shop;
CREATE TYPE kinds.mood AS ENUM ('sad', 'it''s ok', 'glad');
ALTER TYPE kinds.mood ADD VALUE 'meh' BEFORE 'glad';
CREATE DOMAIN kinds.price AS numeric(8,2) CHECK (VALUE >= 0);
CREATE DOMAIN kinds.moods AS kinds.mood[];
CREATE TYPE kinds.review AS (paid kinds.price, felt kinds.moods);
CREATE TABLE shop.item(id int PRIMARY KEY, mood kinds.mood, price kinds.price, reviews kinds.review[]);
CREATE TABLE shop.visit(id int PRIMARY KEY, mood kinds.mood);
INSERT INTO shop.item VALUES (1, 'it''s ok', 1.50, ARRAY['(2.25,"{sad,glad}")'::kinds.review]);
INSERT INTO shop.visit VALUES (1, 'meh');
-- @start
-- @same
-- @publisher
INSERT INTO shop.item VALUES (2, 'meh', 0, ARRAY['(,)'::kinds.review, NULL]);
UPDATE shop.item SET mood = 'glad' WHERE id = 1;
-- @same
-- @same
SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'shop.item'::regclass AND attnum > 0;
SELECT enum_range(NULL::kinds.mood);
SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE contypid = 'kinds.price'::regtype;
