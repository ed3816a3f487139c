-- A masked table is renamed, altered and replaced. Nothing that copies every table again may copy it as it is.
-- @publisher
CREATE TABLE u(id int PRIMARY KEY, secret text);
INSERT INTO u VALUES (1, 'secret');
-- @mapping
unlisted = "copy"
[[table]]
source = "u"
drop = ["secret"]
-- @start
-- @wait
-- @publisher
ALTER TABLE u RENAME TO u_old;
ALTER TABLE u_old ADD note text;
CREATE TABLE u(id int PRIMARY KEY, secret text);
-- @stops renamed
-- @cli 0 resync s --yes
-- @stops u_old masks
-- @cli 0 resync s --yes
-- @stops u_old masks
-- @subscriber
DO $$ BEGIN ASSERT to_regclass('u_old') IS NULL; END $$;
