-- What the publisher's triggers and cascades did arrives as rows, so the subscriber's must not do it again.
-- @both
CREATE TABLE parent(id int PRIMARY KEY);
CREATE TABLE child(id int PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE);
CREATE TABLE audit(op text);
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit VALUES (TG_OP); RETURN NULL; END';
CREATE TRIGGER audit AFTER INSERT OR DELETE ON parent FOR EACH ROW EXECUTE FUNCTION audit();
-- @subscriber
CREATE TABLE own(parent int REFERENCES parent ON DELETE CASCADE);
-- @publisher
INSERT INTO parent VALUES (1), (2);
INSERT INTO child VALUES (1, 1), (2, 2);
-- @start
-- @wait
-- @subscriber
INSERT INTO own VALUES (1), (2);
-- @publisher
DELETE FROM parent WHERE id = 1;
-- @same
-- @publisher
TRUNCATE parent, child;
-- @same
-- @expect
SELECT count(*) FROM own;
-- > 2
