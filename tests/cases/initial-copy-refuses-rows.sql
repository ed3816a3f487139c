-- By default, rows that the subscriber already has are neither mixed with the copy nor deleted.
-- @both
CREATE TABLE stocked(id int PRIMARY KEY);
-- @publisher
INSERT INTO stocked VALUES (1);
-- @subscriber
INSERT INTO stocked VALUES (2);
-- @start
-- @stops stocked has rows
-- @subscriber
DO $$ BEGIN ASSERT (SELECT array_agg(id) FROM stocked) = '{2}'; END $$;
