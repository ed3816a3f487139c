-- An inheriting table is masked as its parent is, and its own columns are withheld.
-- @publisher
CREATE TABLE person(id int PRIMARY KEY, email text);
CREATE TABLE staff(salary int, PRIMARY KEY (id)) INHERITS (person);
INSERT INTO staff VALUES (1, 'secret', 100);
-- @mapping
unlisted = "copy"
[[table]]
source = "person"
[table.columns]
email = "redact(email, 0, 0)"
-- @start
-- @expect
TABLE staff;
-- > 1|******
