-- Rows that were there before are not Walrace's to delete, until a resync has said that it will.
-- @both
CREATE TABLE sale(id int PRIMARY KEY, amount int);
-- @subscriber
INSERT INTO sale VALUES (100, 5);
-- @subscription
initial = "none"
-- @start
-- @wait
-- @publisher
INSERT INTO sale VALUES (1, 1);
ALTER TABLE sale ALTER amount TYPE bigint;
-- @stops sale mirror
-- @cli 0 resume s
-- @expect
SELECT id FROM sale;
-- > 1
-- > 100
-- @cli 3 verify s
-- @cli 1 verify s sale --repair
-- @publisher
TRUNCATE sale;
-- @stops truncated resynced
-- @cli 0 resync s sale --yes
-- @same
-- @publisher
INSERT INTO sale VALUES (2, 2);
TRUNCATE sale;
-- @same
