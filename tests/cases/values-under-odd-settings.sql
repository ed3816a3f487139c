-- Each database has its own way to print and read values, and neither has any effect.
-- @both
CREATE SCHEMA app;
CREATE TABLE app.v(id int PRIMARY KEY, d date, s timestamptz, i interval, f float8, b bytea, r regclass);
-- @publisher
ALTER DATABASE :"DBNAME" SET DateStyle = 'SQL, DMY';
ALTER DATABASE :"DBNAME" SET IntervalStyle = sql_standard;
ALTER DATABASE :"DBNAME" SET TimeZone = 'Asia/Kolkata';
ALTER DATABASE :"DBNAME" SET extra_float_digits = -3;
ALTER DATABASE :"DBNAME" SET bytea_output = escape;
ALTER DATABASE :"DBNAME" SET search_path = app;
INSERT INTO app.v VALUES (1, '2024-02-03', '2024-02-03 04:05+00', '-1 day -2 hours', 0.1::float8 + 0.2, '\x5c00', 'app.v');
-- @subscriber
ALTER DATABASE :"DBNAME" SET DateStyle = 'Postgres, MDY';
ALTER DATABASE :"DBNAME" SET IntervalStyle = iso_8601;
ALTER DATABASE :"DBNAME" SET TimeZone = 'America/St_Johns';
ALTER DATABASE :"DBNAME" SET standard_conforming_strings = off;
ALTER DATABASE :"DBNAME" SET lc_monetary = 'C.UTF-8';
CREATE TABLE app.price(id int PRIMARY KEY, m money, read_as text DEFAULT current_setting('lc_monetary'));
-- @publisher
CREATE TABLE app.price(id int PRIMARY KEY, m money);
INSERT INTO app.price VALUES (1, 1234.5);
-- @start
-- @wait
-- @publisher
INSERT INTO app.v SELECT 2, d, s, i, f, b, r FROM app.v;
-- @same
SET search_path = '';
TABLE app.v;
-- @expect
SELECT m::numeric, read_as FROM app.price;
-- > 1234.50|C
