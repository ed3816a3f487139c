-- What each of the tables $1 is a partition of or inherits from, the nearest first. It takes no lock on them.
WITH RECURSIVE lineage(id, ancestor, path) AS (
    SELECT inhrelid, inhparent, ARRAY[inhseqno] FROM pg_inherits WHERE inhrelid = ANY ($1)
    UNION ALL
    SELECT l.id, i.inhparent, l.path || i.inhseqno FROM lineage l JOIN pg_inherits i ON i.inhrelid = l.ancestor
), nearest AS (
    SELECT DISTINCT ON (id, ancestor) * FROM lineage ORDER BY id, ancestor, cardinality(path), path
)
SELECT l.id, l.ancestor, n.nspname AS schema, c.relname AS name,
       CASE WHEN c.relkind <> 'p' THEN ARRAY(
           SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum
       ) END AS columns,
       c.relkind = 'p' AND EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indisvalid) AS keyed
FROM nearest l
JOIN pg_class c ON c.oid = l.ancestor
JOIN pg_namespace n ON n.oid = c.relnamespace
ORDER BY l.id, cardinality(l.path), l.path
