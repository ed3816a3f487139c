-- A rule holds for listed, unlisted and later tables and columns, and a rename does not get a column past it.
-- @mapping
unlisted = "copy"
[[table]]
source = "listed"
rename = { email = "mail" }
[[column]]
match = "*.*.email"
value = "upper(value)"
[[column]]
match = "public.*.ssn*"
drop = true
[[column]]
match = "public.other.n"
value = "value"
optional = true
-- @publisher
CREATE TABLE listed(id int PRIMARY KEY, email text);
CREATE TABLE other(id int PRIMARY KEY, "Email" text, ssn text);
CREATE TABLE plain(id int PRIMARY KEY, contact text);
INSERT INTO listed VALUES (1, 'a');
INSERT INTO other VALUES (1, 'b', '1');
INSERT INTO plain VALUES (1, 'c');
-- @start
-- @wait
-- @publisher
ALTER TABLE other ADD ssn_2 text DEFAULT '2', ADD n int DEFAULT 3;
ALTER TABLE plain RENAME contact TO email;
CREATE TABLE later(id int PRIMARY KEY, email text);
INSERT INTO later VALUES (1, 'd');
-- @expect
SELECT l::text FROM listed l UNION ALL SELECT o::text FROM other o
UNION ALL SELECT p::text FROM plain p UNION ALL SELECT t::text FROM later t
-- > (1,A)
-- > (1,B,3)
-- > (1,C)
-- > (1,D)
-- @kill
-- @start
-- @cli 0 verify s
-- @publisher
ALTER TABLE later RENAME email TO address;
INSERT INTO later VALUES (2, 'e');
-- @stops add a rule for that column
