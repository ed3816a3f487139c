-- A new heir does not keep a default that the subscriber's parent gives it, and the publisher's heir lacks.
-- @publisher
CREATE TABLE parent(id int PRIMARY KEY, gone int DEFAULT 1, kept int DEFAULT 2, changed int DEFAULT 3);
-- @start
-- @schema
-- @publisher
BEGIN;
CREATE TABLE heir(PRIMARY KEY (id)) INHERITS (parent);
ALTER TABLE parent ALTER gone DROP DEFAULT, ALTER changed SET DEFAULT 4;
ALTER TABLE heir ALTER kept DROP DEFAULT;
COMMIT;
-- @schema
