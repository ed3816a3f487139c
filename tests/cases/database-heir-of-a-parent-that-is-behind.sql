-- The heir is smaller, so it is made before the parent's column has its new type.
-- @subscription
batch_size = "64KiB"
-- @publisher
CREATE TABLE parent(id int PRIMARY KEY, c int);
CREATE TABLE heir(PRIMARY KEY (id)) INHERITS (parent);
INSERT INTO parent SELECT generate_series(1, 50000), 1;
INSERT INTO heir VALUES (0, 1);
-- @start
-- @wait
-- @kill
-- @subscriber
DROP TABLE heir;
-- @cli 0 resync s --yes
-- @publisher
ALTER TABLE parent ALTER c TYPE text USING 'n' || c;
-- @start
-- @same
