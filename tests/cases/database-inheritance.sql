-- Columns of a parent are altered once, whichever table's rows come first.
-- @publisher
CREATE TABLE vehicle(id int PRIMARY KEY, name text NOT NULL DEFAULT 'none', old int CHECK (old > 0));
CREATE TABLE car(seats int, PRIMARY KEY (id)) INHERITS (vehicle);
CREATE TABLE van(load int, PRIMARY KEY (id)) INHERITS (car);
INSERT INTO vehicle VALUES (1, 'cart', 1);
INSERT INTO van VALUES (2, 'transit', 1, 3, 900);
-- @start
-- @schema
-- @publisher
BEGIN;
ALTER TABLE vehicle ADD colour text DEFAULT 'red', DROP old;
ALTER TABLE vehicle RENAME name TO model;
ALTER TABLE car ADD doors int;
INSERT INTO van VALUES (3, 'sprinter', 2, 1000, 'white', 3);
INSERT INTO car VALUES (4, 'mini', 4, 'green', 2);
COMMIT;
-- @schema
-- @same
-- @publisher
ALTER TABLE van NO INHERIT car;
-- @same
SELECT id, model, colour FROM vehicle
