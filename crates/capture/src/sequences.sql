-- Every sequence, with the columns of publication $1 that use it, as a flat list of schema, table and column.
WITH published AS (
    SELECT c.oid AS id, schemaname, tablename FROM pg_publication_tables
    JOIN (pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace) ON (nspname, relname) = (schemaname, tablename)
    WHERE pubname = $1
), used(sequence, id, number) AS (
    SELECT objid, refobjid, refobjsubid FROM pg_depend
    WHERE (classid, refclassid) = ('pg_class'::regclass, 'pg_class'::regclass) AND deptype IN ('a', 'i')
    UNION
    SELECT d.refobjid, e.adrelid, e.adnum FROM pg_attrdef e
    JOIN pg_depend d ON (d.classid, d.objid, d.refclassid) = ('pg_attrdef'::regclass, e.oid, 'pg_class'::regclass)
)
SELECT n.nspname::text AS schema, c.relname::text AS name, s.seqincrement AS step,
       CASE WHEN s.seqincrement > 0 THEN s.seqmin ELSE s.seqmax END AS first, quote_ident(current_user) AS role,
       has_sequence_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE') AS readable,
       ARRAY(
           SELECT unnest(ARRAY[p.schemaname, p.tablename, a.attname]::text[])
           FROM used JOIN published p USING (id) JOIN pg_attribute a ON (a.attrelid, a.attnum) = (used.id, used.number)
           WHERE used.sequence = c.oid
       ) AS users
FROM pg_sequence s
JOIN pg_class c ON c.oid = s.seqrelid AND c.relpersistence <> 't'
JOIN pg_namespace n ON n.oid = c.relnamespace AND n.nspname <> 'walrace'
ORDER BY 1, 2
