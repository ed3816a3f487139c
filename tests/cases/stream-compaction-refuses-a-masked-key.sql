-- The mask gives both rows one key, and compaction would keep one of them.
-- @topics
topic_config = { "cleanup.policy" = "compact" }
-- @mapping
unlisted = "copy"
[[column]]
match = "*.*.card"
value = "right(value, 1)"
-- @publisher
CREATE TABLE t(card text PRIMARY KEY);
INSERT INTO t VALUES ('11'), ('21');
-- @start
-- @stops compacted computes a column
