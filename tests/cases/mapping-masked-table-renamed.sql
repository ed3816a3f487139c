-- The remedy for a renamed table works: change the entry's source.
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
ALTER TABLE u RENAME TO people;
INSERT INTO people VALUES (2, 'secret');
-- @stops renamed source
-- @kill
-- @mapping
unlisted = "copy"
[[table]]
source = "people"
[table.columns]
email = "redact(email, 0, 0)"
-- @start
-- @expect
TABLE people;
-- > 1|******
-- > 2|******
