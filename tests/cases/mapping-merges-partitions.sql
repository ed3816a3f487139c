-- An entry that names a target gathers the partitions' rows there, though unlisted tables are left out.
-- @publisher
CREATE TABLE visit(id int, day int, PRIMARY KEY (id, day)) PARTITION BY LIST (day);
CREATE TABLE visit_1 PARTITION OF visit FOR VALUES IN (1);
CREATE TABLE visit_2 PARTITION OF visit FOR VALUES IN (2);
INSERT INTO visit VALUES (1, 1), (2, 2);
-- @mapping
[[table]]
source = "visit"
target = "visits"
-- @start
-- @same
TABLE visit
-- =
TABLE visits
-- @publisher
CREATE TABLE visit_3 PARTITION OF visit FOR VALUES IN (3);
INSERT INTO visit VALUES (3, 3);
UPDATE visit SET day = 2 WHERE id = 1;
-- @same
TABLE visit
-- =
TABLE visits
