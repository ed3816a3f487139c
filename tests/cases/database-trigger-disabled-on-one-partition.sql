-- It is not copied, so the two must not pass for equal until the user has done the same.
-- @subscription
schema = "all"
-- @publisher
CREATE TABLE e(d int PRIMARY KEY, v text) PARTITION BY RANGE (d);
CREATE TABLE e_1 PARTITION OF e FOR VALUES FROM (0) TO (10);
CREATE TABLE e_2 PARTITION OF e FOR VALUES FROM (10) TO (20);
INSERT INTO e VALUES (1, 'keep me'), (11, 'x');
CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v = upper(NEW.v); RETURN NEW; END';
CREATE TRIGGER loud BEFORE INSERT ON e FOR EACH ROW EXECUTE FUNCTION shout();
ALTER TABLE e_1 DISABLE TRIGGER loud;
-- @start
-- @wait
-- @cli 3 verify s --schema
-- @subscriber
ALTER TABLE e_1 DISABLE TRIGGER loud;
-- @cli 0 verify s --schema
