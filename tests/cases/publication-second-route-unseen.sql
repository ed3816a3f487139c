-- While capture is down, a second route into the publication overrides a row filter, and goes again.
-- @from 15
-- @publisher
CREATE SCHEMA crm;
CREATE TABLE crm.t(id int PRIMARY KEY);
CREATE TABLE m(id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE m1 PARTITION OF m DEFAULT;
CREATE PUBLICATION p FOR TABLE crm.t WHERE (id < 10), m;
-- @start
-- @wait
-- @kill
-- @publisher
ALTER PUBLICATION p ADD TABLES IN SCHEMA crm;
INSERT INTO crm.t VALUES (1), (11);
ALTER PUBLICATION p DROP TABLES IN SCHEMA crm;
-- @start
-- @expect
TABLE crm.t;
-- > 1
-- @kill
-- @publisher
ALTER PUBLICATION p ADD TABLE m1 WHERE (id < 10);
INSERT INTO m VALUES (1), (11);
ALTER PUBLICATION p DROP TABLE m1;
-- @start
-- @same
TABLE m1;
