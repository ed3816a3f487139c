-- The tables of the publication whose OID is $1, as pg_publication_tables lists them. That view would lock each one.
-- With them come the parents whose partitions it publishes one by one.
WITH RECURSIVE publication AS (
    SELECT oid, puballtables, pubviaroot FROM pg_publication WHERE oid = $1
), publishable AS NOT MATERIALIZED (
    SELECT * FROM pg_class WHERE relkind IN ('r', 'p') AND relpersistence = 'p' AND oid >= 16384
), reached(id, route, depth, whole) AS (
    SELECT r.prrelid, 'table ' || r.oid, 0, false FROM publication p JOIN pg_publication_rel r ON r.prpubid = p.oid
    UNION ALL
    SELECT c.oid, 'schema ' || s.oid || ' ' || d.xmin, 0, true
    FROM pg_publication_namespace s
    JOIN pg_depend d ON (d.refclassid, d.refobjid) = ('pg_namespace'::regclass, s.pnnspid) AND d.classid = 'pg_class'::regclass
    JOIN publishable c ON c.oid = d.objid
    WHERE s.pnpubid = $1
    UNION ALL
    -- The path is spelt from the partition upwards.
    SELECT c.oid, regexp_replace(r.route, '^[^/]*', '\&/' || i.xmin), r.depth + 1, false
    FROM reached r
    JOIN pg_inherits i ON i.inhparent = r.id AND NOT i.inhdetachpending
    JOIN pg_class c ON c.oid = i.inhrelid AND c.relispartition
), member AS (
    SELECT id, array_agg(route ORDER BY route) AS routes, max(depth) > 0 AS under_member, bool_or(whole) AS whole
    FROM reached, publication p WHERE NOT p.puballtables GROUP BY id
    UNION ALL
    -- Such a publication lists only the tables that it leaves out, where the server can do that.
    SELECT c.oid, ARRAY['all ' || p.oid], c.relispartition, true
    FROM publishable c, publication p WHERE p.puballtables AND c.oid NOT IN (SELECT id FROM reached)
)
SELECT m.id, n.nspname AS schema, c.relname AS name, c.relkind = 'p' AS partitioned, m.routes,
       c.relnatts::int4 AS numbers_used,
       c.relkind = 'p' AND NOT p.pubviaroot AS is_parent,
       r.prqual IS NOT NULL AS filtered, string_to_array(r.prattrs::text, ' ')::int4[] AS listed,
       -- A partition takes the row filter of an ancestor that is listed, or its own, as the publication prefers.
       c.relispartition AND NOT p.puballtables AND (p.pubviaroot OR NOT m.whole AND r.oid IS NULL) AS overridable
FROM member m
CROSS JOIN publication p
JOIN pg_class c ON c.oid = m.id
JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_publication_rel r ON (r.prrelid, r.prpubid) = (m.id, $1) AND NOT m.whole
WHERE NOT (p.pubviaroot AND m.under_member)
ORDER BY m.id
