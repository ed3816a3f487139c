-- The partitions of a masked table stay masked when it is renamed, later ones too.
-- @publisher
CREATE TABLE u(id int PRIMARY KEY, email text) PARTITION BY RANGE (id);
CREATE TABLE u1 PARTITION OF u FOR VALUES FROM (0) TO (10);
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
CREATE TABLE u2 PARTITION OF people FOR VALUES FROM (10) TO (20);
INSERT INTO people VALUES (2, 'secret'), (11, 'secret');
-- @expect
TABLE u1 UNION ALL TABLE u2;
-- > 1|******
-- > 2|******
-- > 11|******
