-- A partition's copy of a foreign key keeps its name when the parent's is renamed, and so may differ on each side.
-- @subscription
schema = "all"
-- @publisher
CREATE TABLE shop(id int PRIMARY KEY) PARTITION BY HASH (id);
CREATE TABLE shop_all PARTITION OF shop FOR VALUES WITH (MODULUS 1, REMAINDER 0);
CREATE TABLE clerk(id int PRIMARY KEY);
CREATE TABLE sale(id int PRIMARY KEY, a int CONSTRAINT a REFERENCES clerk, b int CONSTRAINT b REFERENCES clerk,
    c int CONSTRAINT c REFERENCES clerk, d int CONSTRAINT d REFERENCES shop) PARTITION BY RANGE (id);
CREATE TABLE sale_low PARTITION OF sale FOR VALUES FROM (0) TO (10);
CREATE TABLE sale_high PARTITION OF sale FOR VALUES FROM (10) TO (30) PARTITION BY RANGE (id);
CREATE TABLE sale_teens PARTITION OF sale_high FOR VALUES FROM (10) TO (20);
CREATE TABLE sale_twenties PARTITION OF sale_high FOR VALUES FROM (20) TO (30);
ALTER TABLE sale RENAME CONSTRAINT c TO renamed_before_the_copy;
INSERT INTO shop VALUES (1);
INSERT INTO clerk VALUES (1);
INSERT INTO sale VALUES (1, 1, 1, 1, 1), (11, 1, 1, 1, 1), (21, 1, 1, 1, 1);
-- @start
-- @wait
-- @publisher
ALTER TABLE sale RENAME CONSTRAINT a TO lost;
ALTER TABLE sale RENAME CONSTRAINT b TO kept;
ALTER TABLE sale RENAME CONSTRAINT d TO lost_too;
-- @wait
-- @publisher
BEGIN;
ALTER TABLE sale DETACH PARTITION sale_low;
ALTER TABLE sale_high DETACH PARTITION sale_teens;
DO $$ DECLARE key record; BEGIN
  FOR key IN SELECT conrelid::regclass AS of, conname FROM pg_constraint
    WHERE conrelid IN ('sale_low'::regclass, 'sale_teens'::regclass) AND conparentid = 0 AND conkey && '{2,5}'
  LOOP EXECUTE format('ALTER TABLE %s DROP CONSTRAINT %I', key.of, key.conname); END LOOP;
END $$;
COMMIT;
-- @same
-- @schema
