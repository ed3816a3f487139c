-- Run once before the snapshot and once after, with ids that start at :base.
INSERT INTO numbers VALUES
    (:base + 1, true, -32768, 9007199254740993, 4000000000, 0.1, 1e-300, -123456789.125, 123456789012345678901234567890,
     0.000012345, -1234567.89, 7, 19.9, '1', '101000000011', '0110', '(1.5,-2)'),
    (:base + 2, false, 0, -1, 0, 'NaN', '-Infinity', 0, -128, 1000, 0, 0, 0, '0', '000000000001', '1', '(0,0)'),
    (:base + 3, true, 1, 1, 1, 12345678, 1234567.125, 0.128, 128, -1.50, 0.01, 1, 1, '1', '100000000000', '10000000001', NULL);
INSERT INTO texts VALUES
    (:base + 1, E'line\n"größe" \\ \U0001F600', 'short', 'ab', 'MiXed', '\x00ff10', '{"a": [1, 2.50] }', '{"b": null, "a": 1}',
     'k=>v, "a b"=>NULL', 'a.b.c', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '<a>b</a>', 'fat:2 cat:1', 'very good',
     '10.0.0.1/8', '10.0.0.0/8', '08:00:2b:01:02:03', '[1,5)', '[2020-01-01,2020-02-01)', '(1,"a b")');
INSERT INTO times VALUES
    (:base + 1, '2024-02-29', '01:02:03.456', '23:59:59.999999', '10:00:00.25+05:30', '2024-02-29 01:02:03',
     '2024-02-29 01:02:03.456', '2024-02-29 01:02:03.456789', '2024-02-29 01:02:03+02', '2024-02-29 01:02:03.4+02',
     '2024-02-29 01:02:03.456789+02', '1 year 2 months 3 days 04:05:06.5'),
    (:base + 2, '1600-01-01', '00:00', '00:00', '01:00+03', '1969-12-31 23:59:59', '1969-12-31 23:59:59.999',
     '1969-12-31 23:59:59.999999', '1969-12-31 23:59:59Z', '1970-01-01Z', '2000-01-01Z', '-3 days -00:00:01');
INSERT INTO times (id, s3, s6, z6) VALUES
    (:base + 3, 'infinity', 'infinity', 'infinity'), (:base + 4, '-infinity', '-infinity', '-infinity');
INSERT INTO arrays VALUES
    (:base + 1, '{1,NULL,-3}', '{9007199254740993}', '{t,f}', '{0.5,1e300}', ARRAY['a,b', 'NULL', NULL, '"\', ''], '{x}',
     '{1.5,-2}', '{2024-02-29}', '{"2024-02-29 01:02:03.5"}', '{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}',
     ARRAY['{"a": 1}'::jsonb], ARRAY['\x00ff'::bytea], '{sad,"very good"}');
INSERT INTO arrays (id, ints, texts) VALUES (:base + 2, '{}', '{}');
INSERT INTO numbers (id) VALUES (:base + 9);
INSERT INTO texts (id) VALUES (:base + 9);
INSERT INTO times (id) VALUES (:base + 9);
INSERT INTO required (n, body, ok, total, day, seen, at, raw, uid, doc, single)
    SELECT g, 'b', true, 2.5, '2024-01-01', '2024-01-01', '2024-01-01Z', '\x01', md5('u')::uuid, '[]', 1.5
    FROM generate_series(1, 8) g;
INSERT INTO keyed SELECT 'größe ' || g, md5((:base + g)::text)::uuid, g FROM generate_series(1, 8) g;
INSERT INTO whole VALUES (:base + 1, 0, repeat('x', 3000));
INSERT INTO keyless VALUES (:base + 1, 'a');
INSERT INTO large SELECT :base + 1, 0, repeat('x', 3000), repeat('y', 3000)::bytea, to_jsonb(repeat('z', 3000)),
    ARRAY[repeat('t', 3000)], array_agg(g), array_agg(md5(g::text)::uuid) FROM generate_series(1, 800) g;
