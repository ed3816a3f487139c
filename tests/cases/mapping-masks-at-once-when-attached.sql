-- A row that is written right after its table gains a masked ancestor is never on the subscriber in the clear.
-- @both
CREATE TABLE visit_a(id int PRIMARY KEY, ip text);
CREATE TABLE staff(id int PRIMARY KEY, ip text);
CREATE TABLE worker(id int PRIMARY KEY, ip text);
CREATE TABLE intern(id int PRIMARY KEY, ip text);
-- @publisher
CREATE TABLE visit(id int PRIMARY KEY, ip text) PARTITION BY RANGE (id);
CREATE TABLE visit_b PARTITION OF visit DEFAULT;
CREATE TABLE person(id int PRIMARY KEY, ip text);
ALTER TABLE intern INHERIT worker;
-- @subscriber
ALTER TABLE visit_a ADD CHECK (ip <> 'secret');
ALTER TABLE staff ADD CHECK (ip <> 'secret');
ALTER TABLE intern ADD CHECK (ip <> 'secret');
-- @mapping
unlisted = "copy"
[[table]]
source = "visit"
[table.columns]
ip = "redact(ip, 0, 0)"
[[table]]
source = "person"
[table.columns]
ip = "redact(ip, 0, 0)"
-- @start
-- @wait
-- @publisher
INSERT INTO visit_a VALUES (1, 'public');
INSERT INTO intern VALUES (1, 'public');
-- @wait
-- @publisher
BEGIN;
ALTER TABLE visit ATTACH PARTITION visit_a FOR VALUES FROM (0) TO (10);
INSERT INTO visit VALUES (2, 'secret');
COMMIT;
ALTER TABLE staff INHERIT person;
INSERT INTO staff VALUES (2, 'secret');
-- @wait
-- @publisher
INSERT INTO intern VALUES (3, 'public');
-- @wait
-- @publisher
ALTER TABLE worker INHERIT person;
INSERT INTO intern VALUES (2, 'secret');
-- @expect
SELECT ip FROM visit_a WHERE id = 2 UNION ALL SELECT ip FROM staff UNION ALL SELECT ip FROM intern WHERE id = 2;
-- > ******
-- > ******
-- > ******
