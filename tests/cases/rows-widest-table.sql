-- A table of 1,600 columns goes every way: copy, unchanged values, bounded updates in parts, verify and repair.
-- @kafka
-- @publisher
SELECT format('CREATE TABLE t (id int PRIMARY KEY, u int UNIQUE, %s)', string_agg(format('c%s text', i), ', ')) FROM generate_series(1, 1598) i \gexec
SELECT format('ALTER TABLE t %s', string_agg(format('ALTER c%s SET STORAGE EXTERNAL', i), ', ')) FROM generate_series(1, 100) i \gexec
SELECT format('INSERT INTO t (id, u, %s) SELECT g, g, %s FROM generate_series(1, 2) g', string_agg('c' || i, ', '), string_agg('repeat(''x'', 3000)', ', ')) FROM generate_series(1, 100) i \gexec
CREATE TABLE heap (LIKE t);
ALTER TABLE heap REPLICA IDENTITY FULL;
INSERT INTO heap (id) VALUES (1), (1);
-- @subscription
batch_size = "400kB"
-- @start
-- @wait
-- @publisher
UPDATE t SET c1598 = 'changed';
UPDATE t SET u = u - 1;
UPDATE heap SET u = 1;
INSERT INTO t (id, u) SELECT g, g FROM generate_series(3, 12) g;
UPDATE t SET id = id + 100, u = u + 100;
-- @same
SELECT md5(t::text) FROM t UNION ALL SELECT md5(heap::text) FROM heap
-- @subscriber
UPDATE t SET u = -u;
UPDATE heap SET u = 2;
-- @cli 0 verify s --repair
-- @same
SELECT md5(t::text) FROM t UNION ALL SELECT md5(heap::text) FROM heap
