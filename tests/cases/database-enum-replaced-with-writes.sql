-- The stream brings the new type before a reading does, under the name that the old one still has on the subscriber.
-- @publisher
CREATE TYPE urgency AS ENUM ('high', 'low', 'never');
CREATE TABLE a(id int PRIMARY KEY, u urgency DEFAULT 'low');
CREATE TABLE b(id int PRIMARY KEY, u urgency[]);
INSERT INTO a VALUES (1, 'never'), (2, 'high');
INSERT INTO b VALUES (1, '{never}');
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TYPE urgency RENAME TO urgency_old;
CREATE TYPE urgency AS ENUM ('low', 'high');
ALTER TABLE a ALTER u DROP DEFAULT, ALTER u TYPE urgency USING replace(u::text, 'never', 'low')::urgency, ALTER u SET DEFAULT 'low';
INSERT INTO a VALUES (3, 'high');
COMMIT;
-- @same
-- @schema
