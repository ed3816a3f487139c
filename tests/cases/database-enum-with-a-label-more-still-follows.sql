-- As after a crash between adding a label and noting that.
-- @publisher
CREATE TYPE mood AS ENUM ('low');
CREATE DOMAIN amount AS int;
CREATE TABLE t(id int PRIMARY KEY, m mood, a amount);
-- @start
-- @wait
-- @subscriber
ALTER TYPE mood ADD VALUE 'high';
-- @publisher
ALTER TABLE t ADD more int;
INSERT INTO t VALUES (1, 'low');
-- @wait
-- @publisher
BEGIN;
ALTER TYPE mood ADD VALUE 'high';
ALTER TYPE mood RENAME TO temper;
COMMIT;
INSERT INTO t VALUES (2, 'high');
-- @schema
-- @same
