-- A partition that leaves a masked root is a table that no entry names, and must not be copied as it is.
-- @publisher
CREATE TABLE u(id int PRIMARY KEY, email text) PARTITION BY RANGE (id);
CREATE TABLE u1 PARTITION OF u FOR VALUES FROM (0) TO (10);
INSERT INTO u VALUES (1, 'secret');
CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root);
-- @mapping
unlisted = "copy"
[[table]]
source = "u"
[table.columns]
email = "redact(email, 0, 0)"
-- @start
-- @wait
-- @publisher
ALTER TABLE u DETACH PARTITION u1;
-- @stops public.u1 masks
-- @subscriber
DO $$ BEGIN ASSERT to_regclass('u1') IS NULL; END $$;
