-- Each of the tables $1 and each of its partitions, with its file and replica identity.
-- pg_partition_tree would lock them.
WITH RECURSIVE tree(id, part, links, attachments, adoptions, attached_by, keys, bounds) AS (
    SELECT id, id, '{}'::oid[], '{}'::oid[], '{}'::oid[], NULL::oid, '{}'::name[], '{}'::text[] FROM unnest($1::oid[]) id
    UNION ALL
    SELECT t.id, c.oid, t.links || i.xmin::text::oid,
           -- CREATE ... PARTITION OF writes all columns' rows in one command. ATTACH writes them again, but for the system
           -- columns'. An update or a delete overwrites cmin, even if it is rolled back.
           CASE WHEN i.xmin = made.xmin AND made.xmax = '0' AND EXISTS (
               SELECT FROM pg_attribute a
               WHERE a.attrelid = c.oid AND a.attnum > 0 AND a.xmin = made.xmin AND a.cmin = made.cmin AND a.xmax = '0'
           ) THEN t.attachments ELSE t.attachments || i.xmin::text::oid END,
           CASE WHEN i.xmin = made.xmin THEN t.adoptions ELSE t.adoptions || i.xmin::text::oid END,
           CASE WHEN i.xmin = y.xmin THEN t.attached_by ELSE i.xmin::text::oid END,
           -- The parent's key, if it is one column that every server compares alike.
           t.keys || (
               SELECT a.attname
               FROM pg_partitioned_table p
               JOIN pg_attribute a ON (a.attrelid, a.attnum) = (p.partrelid, p.partattrs[0])
               JOIN pg_opclass o ON o.oid = p.partclass[0] AND o.opcdefault
               WHERE p.partrelid = t.part AND p.partnatts = 1 AND p.partstrat <> 'h' AND p.partdefid <> c.oid AND (
                   a.atttypid = ANY ('{bool, int2, int4, int8, numeric, date, timestamp, timestamptz, uuid}'::regtype[])
                   OR a.atttypid = ANY ('{text, varchar, bpchar}'::regtype[]) AND p.partstrat = 'l'
                      AND (SELECT collisdeterministic FROM pg_collation WHERE oid = p.partcollation[0]))
           ),
           t.bounds || (pg_get_expr(c.relpartbound, 0) COLLATE "default")
    FROM tree t
    JOIN pg_inherits i ON i.inhparent = t.part AND NOT i.inhdetachpending
    JOIN pg_class c ON c.oid = i.inhrelid AND c.relispartition
    JOIN pg_type y ON y.oid = c.reltype
    -- A system column's row stays as CREATE TABLE wrote it.
    JOIN pg_attribute made ON (made.attrelid, made.attnum) = (c.oid, -1)
)
SELECT t.id, t.part, t.links, t.attachments, t.adoptions, t.attached_by, t.keys, t.bounds,
       n.nspname AS schema, c.relname AS name,
       t.part IN (SELECT inhparent FROM pg_inherits WHERE inhdetachpending) AS is_detaching,
       c.relkind = 'r' AS is_leaf, c.relkind = 'f' AS foreign, c.relkind = 'r' AND c.relpersistence = 'u' AS unlogged,
       c.reltablespace AS tablespace,
       c.relfilenode AS filenode, c.reltoastrelid AS toast, c.xmin::text::oid AS written_by, c.relreplident = 'f' AS full,
       -- TRUNCATE numbers its files in a row. Whatever copies rows first makes a table, whose types take the next numbers.
       c.relfilenode::int8 + 1 IN (
           SELECT (SELECT relfilenode::int8 FROM pg_class WHERE oid = beside.file)
           FROM (SELECT c.reltoastrelid UNION ALL SELECT indexrelid FROM pg_index WHERE indrelid = c.oid) beside(file)
       ) IS TRUE AND c.relfilenode <> c.oid AS truncated,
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
