-- A timetz loses its offset, so two keys can be written alike. The user can vouch that none are.
-- @topics
topic_config = { "cleanup.policy" = "compact" }
-- @publisher
CREATE TABLE t(at timetz PRIMARY KEY);
INSERT INTO t VALUES ('12:00+00');
-- @start
-- @stops compacted format loses
-- @kill
-- @topics
disjoint_keys = true
-- @start
-- @latest public.t
-- > {"at":"12:00:00Z"} r{"at":"12:00:00Z"}
