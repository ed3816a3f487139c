-- The new partition and heir have had the column from their start. An heir's own columns are copied.
-- @mapping
unlisted = "copy"
[[column]]
match = "*.*.email"
value = "upper(value)"
-- @publisher
CREATE TABLE t(id int PRIMARY KEY, email text) PARTITION BY LIST (id);
CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
CREATE TABLE parent(id int PRIMARY KEY, email text);
-- @start
-- @wait
-- @publisher
ALTER TABLE t ADD email_new text;
ALTER TABLE parent ADD email_new text;
CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2);
CREATE TABLE heir(own text, PRIMARY KEY (id)) INHERITS (parent);
INSERT INTO t VALUES (1, 'a', 'a'), (2, 'b', 'b');
INSERT INTO heir VALUES (4, 'd', 'd', 'mine');
-- @wait
-- @publisher
ALTER TABLE t DROP email;
CREATE TABLE t3 PARTITION OF t FOR VALUES IN (3);
INSERT INTO t VALUES (3, 'c');
-- @expect
SELECT t1::text FROM t1 UNION ALL SELECT t2::text FROM t2 UNION ALL SELECT t3::text FROM t3
UNION ALL SELECT heir::text FROM heir
-- > (1)
-- > (2)
-- > (3)
-- > (4,D,mine)
