-- One reading finds both changes.
-- @publisher
CREATE TABLE e(id int PRIMARY KEY, k int DEFAULT 0) PARTITION BY RANGE (id);
CREATE TABLE e1 PARTITION OF e FOR VALUES FROM (0) TO (10);
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE e ALTER k SET DEFAULT 86;
ALTER TABLE e RENAME k TO c;
COMMIT;
-- @schema
