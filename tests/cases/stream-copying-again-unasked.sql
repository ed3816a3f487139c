-- Each change comes once and in order, around a rewrite in its own transaction, a new mapping and a reset.
-- @subscription
on_doubt = "resync"
on_mapping_change = "resync"
-- @topics
shape = "flat"
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, v text);
INSERT INTO t VALUES (1, 'a');
-- @start
-- @wait
-- @publisher
BEGIN;
UPDATE t SET v = 'b';
ALTER TABLE t ALTER id TYPE bigint USING id + 1;
COMMIT;
INSERT INTO t VALUES (3, 'c');
DELETE FROM t WHERE id = 3;
-- @wait
-- @kill
-- @mapping
[[table]]
source = "t"
drop = ["v"]
-- @start
-- @records public.t
-- > {"id":1} {"id":1,"v":"a"}
-- > {"id":1} {"id":1,"v":"b"}
-- > {"id":3} {"id":3,"v":"c"}
-- > {"id":3} -
-- > {"id":2} {"id":2,"v":"b"}
-- > {"id":1} -
-- > {"id":2} {"id":2}
-- @kill
-- @publisher
UPDATE t SET id = 4;
-- @cli 0 reset p --yes
-- @start
-- @latest public.t
-- > {"id":4} {"id":4}
