-- Entries for the partitions say nothing of their root.
-- @publisher
CREATE TABLE u(id int PRIMARY KEY, email text) PARTITION BY RANGE (id);
CREATE TABLE u1 PARTITION OF u FOR VALUES FROM (0) TO (10);
INSERT INTO u VALUES (1, 'secret');
-- @mapping
unlisted = "copy"
[[table]]
source = "u1"
[table.columns]
email = "redact(email, 0, 0)"
-- @start
-- @wait
-- @publisher
ALTER PUBLICATION p SET (publish_via_partition_root);
-- @stops public.u masks
-- @subscriber
DO $$ BEGIN ASSERT to_regclass('u') IS NULL; END $$;
