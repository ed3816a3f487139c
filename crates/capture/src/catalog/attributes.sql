-- The columns of the tables $1. It takes no lock on them.
WITH RECURSIVE tree(id, part) AS (
    SELECT id, id FROM unnest($1::oid[]) id
    UNION ALL
    SELECT t.id, c.oid
    FROM tree t
    JOIN pg_inherits i ON i.inhparent = t.part
    JOIN pg_class c ON c.oid = i.inhrelid AND c.relispartition
), missing AS (
    -- A partitioned table has no rows of its own, so only its leaves record what older rows hold.
    SELECT t.id, a.attname, min(array_to_string(a.attmissingval, '')) AS value
    FROM tree t
    JOIN pg_attribute a ON a.attrelid = t.part AND a.atthasmissing
    GROUP BY t.id, a.attname
)
SELECT a.attrelid AS id, a.attnum::int4 AS number, a.attname AS name, a.atttypid AS type_id,
       a.atttypmod AS type_modifier, format_type(a.atttypid, a.atttypmod) AS type_name,
       CASE t.typtype WHEN 'd' THEN (
           WITH RECURSIVE base(id, modifier) AS (
               SELECT t.typbasetype, t.typtypmod
               UNION ALL
               SELECT y.typbasetype, y.typtypmod FROM base JOIN pg_type y ON y.oid = base.id AND y.typtype = 'd'
           )
           SELECT format_type(id, modifier) FROM base JOIN pg_type y ON y.oid = base.id AND y.typtype <> 'd'
       ) END AS base_type,
       -- From version 18, a constraint that is NOT VALID sets this too, while rows may still hold NULL.
       a.attnotnull AND NOT EXISTS (
           SELECT FROM pg_constraint k
           WHERE k.conrelid = a.attrelid AND k.contype = 'n' AND NOT k.convalidated AND k.conkey = ARRAY[a.attnum]
       ) AS not_null,
       a.attlen = -1 AND (c.reltoastrelid <> 0 OR c.relkind = 'p') AS toastable,
       nullif(nullif(a.attcollation, t.typcollation), 0)::regcollation::text AS collation,
       a.attgenerated <> '' AS generated, a.attgenerated = 's' AS stored,
       m.value AS missing_value, a.xmin::text::oid AS written_by,
       -- A default names no column, so printing it needs no table.
       CASE a.attgenerated WHEN '' THEN pg_get_expr(d.adbin, 0) END AS default
FROM pg_attribute a
JOIN pg_class c ON c.oid = a.attrelid
JOIN pg_type t ON t.oid = a.atttypid
LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
LEFT JOIN missing m ON (m.id, m.attname) = (a.attrelid, a.attname)
WHERE a.attrelid = ANY ($1) AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY a.attrelid, a.attnum
