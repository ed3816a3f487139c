-- A masked table is renamed and replaced. A resync of everything must not copy the old one as it is.
-- @publisher
CREATE TABLE u(id int PRIMARY KEY, email text);
INSERT INTO u VALUES (1, 'secret');
-- @mapping
unlisted = "copy"
[[table]]
source = "u"
[table.columns]
email = "redact(email, 0, 0)"
-- @start
-- @wait
-- @publisher
ALTER TABLE u RENAME TO u_old;
CREATE TABLE u (LIKE u_old INCLUDING ALL);
-- @stops renamed
-- @cli 0 resync s --yes
-- @stops u_old masks
-- @subscriber
DO $$ BEGIN ASSERT to_regclass('u_old') IS NULL; END $$;
