-- A child's rows arrive once, in the child, and only if the child is published.
-- @publisher
CREATE TABLE parent(id int PRIMARY KEY, v int);
CREATE TABLE child(extra text, PRIMARY KEY (id)) INHERITS (parent);
CREATE TABLE alone(id int PRIMARY KEY);
CREATE TABLE unpublished() INHERITS (alone);
INSERT INTO parent VALUES (1, 0);
INSERT INTO child VALUES (1, 0, 'x'), (2, 0, 'y');
INSERT INTO alone VALUES (1);
INSERT INTO unpublished VALUES (2);
CREATE PUBLICATION p FOR TABLE parent, ONLY alone;
-- @subscriber
CREATE TABLE parent(id int PRIMARY KEY, v int);
CREATE TABLE child(extra text, PRIMARY KEY (id)) INHERITS (parent);
-- @start
-- @same
-- @publisher
UPDATE ONLY parent SET v = 1;
UPDATE parent SET v = v + 10;
INSERT INTO unpublished VALUES (3);
-- @same
-- @cli 0 resync s parent --yes
-- @same
-- @publisher
TRUNCATE ONLY parent;
-- @same
