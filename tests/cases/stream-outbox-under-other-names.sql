-- The outbox stays one through renames. An insert into what may have been its partition is a stop.
-- @topics
outbox = { table = "outbox", topic = "{server}.event.{route}" }
-- @publisher
CREATE TABLE outbox(id int PRIMARY KEY, aggregatetype text DEFAULT 'o', aggregateid text DEFAULT 'k', payload text DEFAULT 'p') PARTITION BY LIST (id);
CREATE TABLE o1 PARTITION OF outbox FOR VALUES IN (1, 2, 3);
-- @start
-- @wait
-- @publisher
CREATE TABLE o2(LIKE outbox INCLUDING ALL);
-- @wait
-- @publisher
ALTER TABLE outbox ATTACH PARTITION o2 FOR VALUES IN (4);
-- @wait
-- @publisher
INSERT INTO outbox VALUES (4);
DELETE FROM outbox;
-- @kill
-- @publisher
CREATE TABLE o3 PARTITION OF outbox FOR VALUES IN (5);
INSERT INTO outbox VALUES (5);
DROP TABLE o3;
-- @start
-- @stops o3 may have been its partition
-- @kill
-- @mapping
unlisted = "copy"
[[table]]
source = "o3"
-- @start
-- @publisher
ALTER TABLE outbox RENAME TO events;
INSERT INTO events VALUES (1);
-- @wait
-- @publisher
ALTER TABLE o1 RENAME TO first;
INSERT INTO events VALUES (2);
-- @wait
-- @kill
-- @start
-- @cli 0 resync s --yes
-- @publisher
INSERT INTO events VALUES (3);
-- @records event.o
-- > "k" "p" id=4
-- > "k" "p" id=1
-- > "k" "p" id=2
-- > "k" "p" id=3
