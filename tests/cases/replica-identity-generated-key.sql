-- Before PostgreSQL 18, a generated column counts in the replica identity but is never sent. The rest of the key must
-- not pass for the whole.
-- @both
CREATE TABLE t(doc jsonb, tenant int, id int GENERATED ALWAYS AS ((doc ->> 'id')::int) STORED);
-- @publisher
ALTER TABLE t ADD PRIMARY KEY (tenant, id);
INSERT INTO t VALUES ('{"id": 1}', 1), ('{"id": 2}', 1);
-- @from 18
-- @publisher
CREATE PUBLICATION p FOR TABLE t WITH (publish_generated_columns = stored);
-- @subscriber
ALTER TABLE t ALTER id DROP EXPRESSION;
-- @any
-- @start
-- @before 18
-- @stops public.t generated FULL
-- @cli 1 check
-- @publisher
ALTER TABLE t REPLICA IDENTITY FULL;
-- @cli 0 resume s
-- @any
-- @wait
-- @publisher
DELETE FROM t WHERE id = 2;
-- @same
