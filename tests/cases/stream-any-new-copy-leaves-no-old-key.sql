-- A table that comes back, or whose schema's name is in its key and changes, loses its old keys.
-- @topics
-- @mapping
unlisted = "copy"
[[table]]
sources = "tenant_*.users"
target = "app.users"
key = ["tenant", "id"]
columns = { tenant = "source_schema()" }
-- @publisher
CREATE SCHEMA tenant_a;
CREATE TABLE tenant_a.users(id int PRIMARY KEY);
CREATE TABLE t(k int PRIMARY KEY);
CREATE TABLE zoned(at timetz PRIMARY KEY);
INSERT INTO tenant_a.users VALUES (1);
INSERT INTO t VALUES (1), (2);
INSERT INTO zoned VALUES ('12:00+00'), ('13:00+01');
CREATE PUBLICATION p FOR TABLE t, zoned, tenant_a.users;
-- @start
-- @wait
-- @publisher
ALTER PUBLICATION p DROP TABLE t;
-- @wait
-- @publisher
DELETE FROM t WHERE k = 1;
ALTER PUBLICATION p ADD TABLE t;
ALTER SCHEMA tenant_a RENAME TO tenant_z;
-- @latest public.t
-- > {"k":2} r{"k":2}
-- @latest app.users
-- > {"tenant":"tenant_z","id":1} r{"id":1,"tenant":"tenant_z"}
-- @cli 1 verify s
-- > 1 of its rows would have the key of another row
