-- Each of the tables $1 and each of its partitions, with its file and replica identity.
-- pg_partition_tree would lock them.
WITH RECURSIVE tree(id, part, attached_by) AS (
    SELECT id, id, NULL::xid FROM unnest($1::oid[]) id
    UNION ALL
    -- ATTACH rewrites a table's pg_attribute rows. CREATE ... PARTITION OF writes them once, with its row type.
    SELECT t.id, c.oid, CASE
        WHEN i.xmin = y.xmin AND NOT EXISTS (
            SELECT FROM pg_attribute a
            WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
            HAVING bool_and(a.xmin = y.xmin AND NOT a.cmin = y.cmin)
        ) THEN t.attached_by ELSE i.xmin END
    FROM tree t
    JOIN pg_inherits i ON i.inhparent = t.part
    JOIN pg_class c ON c.oid = i.inhrelid AND c.relispartition
    JOIN pg_type y ON y.oid = c.reltype
)
SELECT t.id, t.part, t.attached_by::text::oid, n.nspname AS schema, c.relname AS name,
       c.relkind = 'r' AS is_leaf, c.relfilenode AS filenode, c.relreplident = 'f' AS full,
       ARRAY(
           SELECT a.attname::text
           FROM pg_index i
           JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = ANY (i.indkey[0:i.indnkeyatts - 1])
           WHERE i.indrelid = c.oid AND i.indisvalid AND i.indimmediate
             AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END
       ) AS key
FROM tree t
JOIN pg_class c ON c.oid = t.part
JOIN pg_namespace n ON n.oid = c.relnamespace
ORDER BY t.id, t.part
