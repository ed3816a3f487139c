-- An event whose row is deleted at once arrives once, and no resync repeats the outbox's rows unless it names them.
-- @topics
shape = "flat"
deletes = "rewrite-with-tombstone"
add_fields = ["op", "table:from"]
add_headers = "op"
messages = true
transactions = true
binary_mode = "hex"
outbox = { table = "outbox", topic = "{server}.event.{route}", expand_json = true, additional = ["type:header:kind"] }
-- @publication
messages = ["audit"]
-- @publisher
CREATE TABLE item(id int PRIMARY KEY, name text);
CREATE TABLE outbox(id int PRIMARY KEY, aggregatetype text, aggregateid text, type text, payload jsonb) PARTITION BY RANGE (id);
CREATE TABLE outbox_0 PARTITION OF outbox FOR VALUES FROM (0) TO (10);
INSERT INTO outbox VALUES (1, 'order', '1', 'old', '{}');
-- @start
-- @wait
-- @publisher
BEGIN;
INSERT INTO item VALUES (1, 'a');
INSERT INTO outbox VALUES (2, 'order', '7', 'made', '{"n": 1}');
DELETE FROM outbox WHERE id = 2;
SELECT pg_logical_emit_message(true, 'audit', 'x'), pg_logical_emit_message(true, 'other', 'y');
COMMIT;
UPDATE outbox SET type = 'sent';
DELETE FROM item;
CREATE TABLE outbox_1 PARTITION OF outbox FOR VALUES FROM (10) TO (20);
INSERT INTO outbox VALUES (10, 'order', '8', 'gone', '[]'), (11, 'order', '9', 'kept', '[]');
DELETE FROM outbox WHERE id = 10;
-- @records public.item
-- > {"id":1} {"id":1,"name":"a","__deleted":"false","__op":"c","__from":"item"} __op=c
-- > {"id":1} {"id":1,"name":null,"__deleted":"true","__op":"d","__from":"item"} __op=d
-- > {"id":1} - __op=d
-- @cli 0 resync s --yes
-- > send no row of the outbox
-- @wait
-- @cli 0 resync s outbox_1 --yes --where id=11
-- @records event.order
-- > "1" {} id=1 kind=old
-- > "7" {"n":1} id=2 kind=made
-- > "8" [] id=10 kind=gone
-- > "9" [] id=11 kind=kept
-- > "9" [] id=11 kind=kept
-- @records message
-- > {"prefix":"audit"} m{"prefix":"audit","content":"78"}
-- @publisher
ALTER TABLE outbox_0 RENAME TO first;
INSERT INTO outbox VALUES (3, NULL, '7', 'lost', '{}');
-- @stops aggregatetype empty
