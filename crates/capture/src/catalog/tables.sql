-- The tables of publication $1. Columns that only newer servers have are read through to_jsonb.
WITH RECURSIVE member AS (
    SELECT c.oid, c.relkind, t.schemaname, t.tablename, to_jsonb(t) AS listing
    FROM pg_publication_tables t
    JOIN pg_namespace n ON n.nspname = t.schemaname
    JOIN pg_class c ON (c.relnamespace, c.relname) = (n.oid, t.tablename)
    WHERE t.pubname = $1
), lineage(id, ancestor, path) AS (
    SELECT oid, oid, '' FROM member
    UNION ALL
    SELECT l.id, i.inhparent, l.path || '/' || i.xmin
    FROM lineage l
    JOIN pg_class c ON c.oid = l.ancestor AND c.relispartition
    JOIN pg_inherits i ON i.inhrelid = l.ancestor
), route AS (
    SELECT l.id, 'table ' || r.oid || l.path AS name, l.path = '' AND to_jsonb(r) ->> 'prattrs' IS NOT NULL AS column_list
    FROM lineage l
    JOIN pg_publication_rel r ON r.prrelid = l.ancestor
    JOIN pg_publication p ON p.oid = r.prpubid AND p.pubname = $1
    UNION ALL
    SELECT l.id, 'schema ' || s.oid || ' ' || d.xmin || l.path, false
    FROM pg_publication p
    JOIN pg_publication_namespace s ON s.pnpubid = p.oid
    JOIN pg_depend d ON (d.classid, d.refclassid, d.refobjid) = ('pg_class'::regclass, 'pg_namespace'::regclass, s.pnnspid)
    JOIN lineage l ON l.ancestor = d.objid
    WHERE p.pubname = $1
    UNION ALL
    SELECT m.oid, 'all ' || p.oid, false FROM member m, pg_publication p WHERE p.pubname = $1 AND p.puballtables
)
SELECT DISTINCT ON (m.oid)
       m.oid AS id, m.schemaname AS schema, m.tablename AS name, m.relkind = 'p' AS partitioned,
       m.listing ->> 'rowfilter' AS row_filter,
       CASE jsonb_typeof(m.listing -> 'attnames')
           WHEN 'array' THEN ARRAY(SELECT jsonb_array_elements_text(m.listing -> 'attnames'))
           WHEN 'null' THEN '{}'
       END AS listed,
       coalesce(r.names, '{}') AS routes, coalesce(r.column_list, false) AS column_list
FROM member m
LEFT JOIN (
    SELECT id, array_agg(name ORDER BY name) AS names, bool_or(column_list) AS column_list FROM route GROUP BY id
) r ON r.id = m.oid
