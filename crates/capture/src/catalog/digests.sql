-- For each of the tables $1, a digest that changes with its name, columns, indexes, or entry in the publication $2.
-- It takes no lock on them, and TRUNCATE leaves it alone.
SELECT c.oid AS id, sha256(convert_to(ROW(
    c.relname, c.relnamespace, (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace),
    ARRAY(SELECT a.xmin::text FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 ORDER BY a.attnum),
    ARRAY(SELECT d.oid FROM pg_attrdef d WHERE d.adrelid = c.oid ORDER BY d.adnum),
    ARRAY(SELECT k.xmin::text FROM pg_constraint k WHERE k.conrelid = c.oid AND k.contype IN ('p', 'u', 'x') ORDER BY k.conname),
    ARRAY(
        SELECT concat(i.xmin, (SELECT ROW(oid, relname, reloptions) FROM pg_class WHERE oid = i.indexrelid))
        FROM pg_index i WHERE i.indrelid = c.oid ORDER BY 1
    ),
    (SELECT r.oid FROM pg_publication_rel r WHERE (r.prrelid, r.prpubid) = (c.oid, $2))
)::text, 'UTF8')) AS digest
FROM pg_class c
WHERE c.oid = ANY ($1)
