-- A later tenant joins the shared target, and a column that is new to the older ones stays withheld from it too.
-- @mapping
[[table]]
sources = "tenant_*.users"
target = "users"
key = ["tenant", "id"]
drop = ["card"]
columns = { tenant = "source_schema()" }
-- @publisher
CREATE SCHEMA tenant_a CREATE TABLE users(id int PRIMARY KEY, email text UNIQUE, card text);
CREATE SCHEMA tenant_b CREATE TABLE users(id int PRIMARY KEY, email text UNIQUE, card text);
INSERT INTO tenant_a.users VALUES (1, 'x', '1'), (2, 'y', '2');
INSERT INTO tenant_b.users VALUES (1, 'x', '3');
-- @start
-- @wait
-- @publisher
CREATE SCHEMA "Tenant_C" CREATE TABLE users(id int PRIMARY KEY, email text, card text, ssn text);
INSERT INTO "Tenant_C".users VALUES (1, 'z', '4', 'secret');
UPDATE tenant_a.users SET email = 'w' WHERE id = 1;
DELETE FROM tenant_b.users;
-- @expect
SELECT * FROM users ORDER BY email
-- > 1|w|tenant_a
-- > 2|y|tenant_a
-- > 1|z|Tenant_C
