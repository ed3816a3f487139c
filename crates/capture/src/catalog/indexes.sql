-- The valid indexes of the tables $1.
SELECT i.indrelid AS id, x.relname AS name, i.indisprimary AS primary, i.indisunique AS unique,
       i.indisexclusion AS exclusion, k.oid IS NOT NULL AS constraint,
       coalesce(pg_get_constraintdef(k.oid), substr(pg_get_indexdef(i.indexrelid), 1 + length(format(
           'CREATE %sINDEX %I ON %s%I.%I ', CASE WHEN i.indisunique THEN 'UNIQUE ' END, x.relname,
           CASE x.relkind WHEN 'I' THEN 'ONLY ' END, n.nspname, c.relname)))) AS sql,
       ARRAY(
           SELECT a.attname::text
           FROM unnest(i.indkey[0:i.indnkeyatts - 1]) WITH ORDINALITY part(number, place)
           JOIN pg_attribute a ON (a.attrelid, a.attnum) = (i.indrelid, part.number)
           WHERE i.indexprs IS NULL AND i.indpred IS NULL
           ORDER BY part.place
       ) AS columns,
       ARRAY(
           SELECT number::int4 FROM unnest(i.indkey) number WHERE number <> 0
           UNION
           SELECT d.refobjsubid FROM pg_depend d
           WHERE (d.classid, d.objid, d.refclassid, d.refobjid) = ('pg_class'::regclass, x.oid, 'pg_class'::regclass, c.oid)
             AND d.refobjsubid <> 0
       ) AS uses
FROM pg_index i
JOIN pg_class x ON x.oid = i.indexrelid
JOIN pg_class c ON c.oid = i.indrelid
JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_constraint k ON (k.conrelid, k.conindid) = (c.oid, x.oid) AND k.contype IN ('p', 'u', 'x')
WHERE i.indrelid = ANY ($1) AND i.indisvalid
ORDER BY i.indrelid, NOT i.indisprimary, x.relname
