-- Swapping two codes would leave a tombstone under a key that a row has.
-- @topics
topic_config = { "cleanup.policy" = "compact" }
-- @mapping
[[table]]
source = "t"
key = ["code"]
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, code text UNIQUE DEFERRABLE);
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t VALUES (1, 'a');
-- @start
-- @stops compacted no immediate unique index
