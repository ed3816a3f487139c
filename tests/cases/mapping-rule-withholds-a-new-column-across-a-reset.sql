-- Apply never sees the new column under the table's old name.
-- @mapping
unlisted = "copy"
column = [{ match = "*.*.email", drop = true }]
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, email text);
INSERT INTO t VALUES (1, 'a');
-- @start
-- @wait
-- @kill
-- @publisher
ALTER TABLE t ADD contact text;
UPDATE t SET contact = email;
ALTER TABLE t RENAME TO u;
-- @cli 0 reset p --yes
-- @start
-- @expect
SELECT u::text FROM u;
-- > (1)
