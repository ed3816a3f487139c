-- An entry for a partitioned table holds for its partitions: old, new, attached and detached.
-- @publisher
CREATE TABLE visit(id int PRIMARY KEY, ip text) PARTITION BY RANGE (id);
CREATE TABLE visit_a PARTITION OF visit FOR VALUES FROM (0) TO (10);
CREATE TABLE visit_c(id int PRIMARY KEY, ip text, card text);
INSERT INTO visit VALUES (1, 'secret');
INSERT INTO visit_c VALUES (21, 'public');
-- @mapping
unlisted = "copy"
[[table]]
source = "visit"
[table.columns]
ip = "redact(ip, 0, 0)"
-- @start
-- @expect
TABLE visit_a;
-- > 1|******
-- @publisher
ALTER TABLE visit ADD card text;
CREATE TABLE visit_b PARTITION OF visit FOR VALUES FROM (10) TO (20);
INSERT INTO visit VALUES (11, 'secret', 'secret');
ALTER TABLE visit DETACH PARTITION visit_a;
ALTER TABLE visit ATTACH PARTITION visit_c FOR VALUES FROM (20) TO (30);
-- @wait
-- @publisher
INSERT INTO visit_a VALUES (2, 'secret', 'secret');
INSERT INTO visit VALUES (22, 'secret', 'secret');
-- @cli 0 resync s --yes
-- @expect
TABLE visit_a;
TABLE visit_b;
TABLE visit_c;
-- > 1|******
-- > 2|******
-- > 11|******
-- > 21|******
-- > 22|******
