-- It does not get the check that its former parent gains.
-- @publisher
CREATE TABLE e(id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
CREATE TABLE stays PARTITION OF e FOR VALUES FROM (0) TO (10);
CREATE TABLE goes PARTITION OF e FOR VALUES FROM (10) TO (20);
INSERT INTO e VALUES (1, 1), (11, 1);
-- @start
-- @wait
-- @publisher
BEGIN;
ALTER TABLE e DETACH PARTITION goes;
ALTER TABLE goes ALTER v TYPE int USING -v;
ALTER TABLE e ADD CONSTRAINT positive CHECK (v > 0);
COMMIT;
-- @schema
-- @same
