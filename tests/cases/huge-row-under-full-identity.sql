-- The old and the new row travel in one record, and each is far larger than a Kafka message.
-- @kafka
-- @both
CREATE TABLE doc(id int PRIMARY KEY, n int, body text);
ALTER TABLE doc ALTER body SET STORAGE EXTERNAL, REPLICA IDENTITY FULL;
-- @publisher
INSERT INTO doc VALUES (1, 0, repeat('x', 9000));
-- @start
-- @wait
-- @publisher
UPDATE doc SET body = (SELECT string_agg(md5(g::text), '') FROM generate_series(1, 500000) g);
UPDATE doc SET body = reverse(body);
UPDATE doc SET n = 1;
-- @same
SELECT id, n, md5(body) FROM doc;
