-- Capture never sees that this table was a partition, so its columns have to give it away.
-- @mapping
unlisted = "copy"
[[column]]
match = "public.users.email"
value = "'x'"
-- @publisher
CREATE TABLE users(id int PRIMARY KEY, email text) PARTITION BY LIST (id);
CREATE TABLE u1 PARTITION OF users FOR VALUES IN (1);
-- @start
-- @wait
-- @publisher
BEGIN;
CREATE TABLE u2 PARTITION OF users FOR VALUES IN (2);
INSERT INTO users VALUES (2, 'secret');
ALTER TABLE users DETACH PARTITION u2;
COMMIT;
-- @stops u2 has the columns of would not mask
-- @publisher
ALTER TABLE users ATTACH PARTITION u2 FOR VALUES IN (2);
-- @cli 0 resume s
-- @wait
-- @expect
TABLE u2;
-- > 2|x
