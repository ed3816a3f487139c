-- Values that host types cannot hold are exact in the copy, in inserts and in updates, and can be keys.
-- @both
CREATE TABLE x(id int8 PRIMARY KEY, f float8, r float4, n numeric, d date, s timestamp, a text[], j jsonb, t text);
-- @publisher
INSERT INTO x VALUES
 (9007199254740992, 'NaN', 'NaN', 'NaN', '-infinity', '-infinity', '{NULL}', 'null', '\N'),
 (9007199254740993, '-Infinity', '-0', 'Infinity', '5874897-12-31', '294276-12-31 23:59:59.999999', '{"NULL"}', NULL, ''),
 (9007199254740994, '-0', 1e-45, '-Infinity', '4713-01-01 BC', '0044-03-15 12:00 BC', '[-2:-1][0:0]={{""},{"\\"}}', '1e400', NULL),
 (9007199254740995, 1.7976931348623157e308, 0.1, 1e-400, '0001-01-01', 'infinity', '{}', '"\\u0000"', E'\\.\n\\.\b\f\x0b');
-- @start
-- @same
-- @publisher
INSERT INTO x SELECT -id, f, r, n, d, s, a, j, t FROM x;
-- @same
-- @publisher
UPDATE x SET (f, r, n, d, s, a, j, t) = (SELECT f, r, n, d, s, a, j, t FROM x o WHERE o.id = 1 - x.id) WHERE id < 0;
DELETE FROM x WHERE id = 9007199254740993;
-- @same
