-- The ordinary tables under each of the tables $1: partitions, and with $2 heirs as well. It takes no lock on them.
WITH RECURSIVE tree(id, part) AS (
    SELECT id, id FROM unnest($1::oid[]) id
    UNION
    SELECT t.id, c.oid
    FROM tree t
    JOIN pg_inherits i ON i.inhparent = t.part
    JOIN pg_class c ON c.oid = i.inhrelid AND (c.relispartition OR $2)
)
SELECT t.id, t.part, n.nspname AS schema, c.relname AS name, format('%I.%I', n.nspname, c.relname) AS sql,
       c.relreplident = 'f' AS full,
       ARRAY(
           SELECT a.attname::text
           FROM pg_index i
           JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = ANY (i.indkey[0:i.indnkeyatts - 1])
           WHERE i.indrelid = c.oid AND i.indisvalid AND i.indimmediate
             AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END
           ORDER BY a.attnum
       ) AS key,
       ARRAY(
           SELECT attname::text FROM pg_attribute
           WHERE attrelid = c.oid AND attgenerated <> '' AND NOT attisdropped
             AND current_setting('server_version_num')::int >= 180000
       ) AS generated,
       (
           SELECT min(attname::text) FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 'v' AND NOT attisdropped
       ) AS virtual,
       (
           SELECT quote_ident(x.relname)
           FROM pg_index i
           JOIN pg_class x ON x.oid = i.indexrelid
           WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid AND i.indimmediate
             AND i.indexprs IS NULL AND i.indpred IS NULL
             AND NOT EXISTS (
                 SELECT FROM pg_attribute a
                 WHERE a.attrelid = c.oid AND a.attnum = ANY (i.indkey[0:i.indnkeyatts - 1])
                   AND (NOT a.attnotnull OR a.attgenerated <> '')
             )
           ORDER BY NOT i.indisprimary, i.indnkeyatts, x.relname LIMIT 1
       ) AS candidate,
       EXISTS (
           SELECT FROM pg_publication_rel r
           WHERE r.prrelid = ANY (c.oid || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(c.oid)))
             AND to_jsonb(r) ->> 'prattrs' IS NOT NULL
       ) AS listed
FROM tree t
JOIN pg_class c ON c.oid = t.part AND c.relkind = 'r'
JOIN pg_namespace n ON n.oid = c.relnamespace
ORDER BY n.nspname, c.relname
