-- The subscriber has each enum from before any table had it.
-- @subscription
schema = "all"
-- @publisher
CREATE TYPE mood AS ENUM ('a', 'b');
CREATE TYPE size AS ENUM ('s', 'm');
CREATE TABLE t(id int PRIMARY KEY);
-- @start
-- @wait
-- @kill
-- @publisher
ALTER TYPE mood RENAME VALUE 'a' TO 'calm'; ALTER TYPE mood ADD VALUE 'c';
ALTER TYPE size RENAME VALUE 's' TO 'small'; ALTER TYPE size ADD VALUE 'l';
ALTER TABLE t ADD s size;
INSERT INTO t VALUES (1, 'small'), (2, 'l');
CREATE TABLE parent(id int PRIMARY KEY, m mood);
CREATE TABLE heir(PRIMARY KEY (id)) INHERITS (parent);
INSERT INTO heir VALUES (1, 'calm'), (2, 'c');
-- @start
-- @same
-- @cli 0 verify s
