-- For each name: the table's OID, the transaction that made it, and the OIDs of its partitions.
SELECT c.oid, t.xmin::text::int8, CASE WHEN c.relkind = 'p' THEN (
    WITH RECURSIVE part(oid) AS (
        SELECT inhrelid FROM pg_inherits WHERE inhparent = c.oid
        UNION ALL SELECT inhrelid FROM pg_inherits JOIN part ON inhparent = part.oid
    )
    SELECT json_object_agg(oid::regclass::text, oid::int8) FROM part
) END
FROM unnest($1::name[], $2::name[]) WITH ORDINALITY AS asked(schema, name, place)
LEFT JOIN LATERAL (
    SELECT c.oid, c.relkind, c.reltype FROM pg_class c
    WHERE c.relname = asked.name AND c.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = asked.schema)
    LIMIT 1
) c ON true
LEFT JOIN pg_type t ON t.oid = c.reltype
ORDER BY place
