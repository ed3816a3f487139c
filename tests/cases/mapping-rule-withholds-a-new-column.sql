-- A migration fills a new column from a masked one, drops that, and gives the new one its name.
-- @mapping
unlisted = "copy"
[[table]]
source = "listed"
[[table]]
source = "open"
new_columns = "copy"
[[column]]
match = "*.*.email"
value = "upper(value)"
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, email text, note text);
CREATE TABLE listed(id int PRIMARY KEY);
CREATE TABLE open(id int PRIMARY KEY, email text);
CREATE TABLE plain(id int PRIMARY KEY);
INSERT INTO t VALUES (1, 'a', 'n');
INSERT INTO listed VALUES (1);
INSERT INTO open VALUES (1, 'c');
INSERT INTO plain VALUES (1);
-- @start
-- @wait
-- @publisher
ALTER TABLE listed ADD early int DEFAULT 2;
-- @wait
-- @publisher
ALTER TABLE listed ADD email text;
UPDATE listed SET email = 'b';
-- @wait
-- @publisher
ALTER TABLE t ADD email_new text;
ALTER TABLE listed ADD email_new text;
ALTER TABLE open ADD n int DEFAULT 3;
ALTER TABLE plain ADD n int DEFAULT 4;
UPDATE t SET email_new = email;
UPDATE listed SET email_new = email, early = 5;
-- @expect
SELECT t::text FROM t UNION ALL SELECT l::text FROM listed l
UNION ALL SELECT o::text FROM open o UNION ALL SELECT p::text FROM plain p
-- > (1,A,n)
-- > (1,5,B)
-- > (1,C,3)
-- > (1,4)
-- @cli 0 status
-- > public.t (email_new)
-- @publisher
ALTER TABLE t DROP email;
ALTER TABLE t RENAME note TO memo;
INSERT INTO t VALUES (2, 'o', 'd');
-- @wait
-- @publisher
ALTER TABLE t RENAME TO u;
-- @wait
-- @kill
-- @start
-- @cli 0 resync s u --yes
-- @expect
SELECT to_jsonb(u) FROM u ORDER BY id;
-- > {"id": 1, "memo": "n"}
-- > {"id": 2, "memo": "o"}
-- @publisher
ALTER TABLE u RENAME email_new TO email;
-- @expect
SELECT id, memo, email FROM u ORDER BY id;
-- > 1|n|A
-- > 2|o|D
-- @cli 0 verify s
