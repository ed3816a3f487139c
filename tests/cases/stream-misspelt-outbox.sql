-- The table that was meant would be sent as rows, and its events never.
-- @topics
outbox = { table = "outbx" }
-- @publisher
CREATE TABLE outbox(id int PRIMARY KEY, aggregatetype text, aggregateid text, payload text);
-- @start
-- @stops public.outbx is not a published table
-- @cli 1 check
-- > public.outbx
