-- Before PostgreSQL 18 it is only a flag of the column.
SELECT 'not_null:' || attrelid || ':' || attnum AS id, 'column:' || attrelid || ':' || attnum AS parent,
  c.tableoid || ':' || c.oid AS addresses, conname AS name,
  concat_ws(' ', CASE WHEN connoinherit THEN 'NO INHERIT' END, CASE WHEN NOT convalidated THEN 'NOT VALID' END) AS sql,
  nullif(coalesce(NOT conislocal, attinhcount > 0 AND EXISTS (
    SELECT FROM pg_inherits WHERE inhrelid = a.attrelid
      AND (SELECT attnotnull FROM pg_attribute WHERE attrelid = inhparent AND attname = a.attname) OFFSET 0)), false) AS inherited
FROM pg_attribute a LEFT JOIN LATERAL (
  SELECT tableoid, * FROM pg_constraint WHERE conrelid = attrelid AND contype = 'n' AND conkey[1] = attnum LIMIT 1) c ON true
WHERE attrelid = ANY ($relations) AND attnum > 0 AND attnotnull AND NOT attisdropped;

SELECT CASE contype WHEN 'c' THEN 'check:' ELSE 'foreign_key:' END || oid AS id, conrelid AS relation,
  tableoid || ':' || oid AS addresses, conname AS name, pg_get_constraintdef(oid) AS sql, conbin AS nodes,
  nullif(NOT conislocal, false) AS inherited
FROM pg_constraint
WHERE conrelid = ANY ($relations) AND (contype = 'c' AND conrelid <> ALL ($blocked) OR contype = 'f' AND conparentid = 0);

-- The server prints the storage parameters of only an exclusion constraint.
SELECT 'key:' || c.oid AS id, conrelid AS relation, conname AS name,
  c.tableoid || ':' || c.oid || ' ' || 'pg_class'::regclass::oid || ':' || conindid AS addresses,
  regexp_replace(pg_get_constraintdef(c.oid), '( DEFERRABLE)?( INITIALLY DEFERRED)?$', coalesce(
    (SELECT ' WITH (' || array_to_string(reloptions, ', ') || ')' FROM pg_class WHERE oid = conindid AND contype <> 'x'), '')
    || '\&') AS sql,
  (SELECT concat(indexprs, indpred) FROM pg_index WHERE indexrelid = conindid) AS nodes,
  (SELECT string_agg('not_null:' || conrelid || ':' || attnum, ' ') FROM unnest(conkey) AS attnum WHERE contype = 'p') AS needs
FROM pg_constraint c
WHERE conrelid = ANY ($relations) AND (contype IN ('p', 'u') OR contype = 'x' AND conrelid <> ALL ($blocked));

SELECT 'index:' || indexrelid AS id, indrelid AS relation, c.tableoid || ':' || indexrelid AS addresses, relname AS name,
  pg_get_indexdef(indexrelid) AS sql, nullif(indisunique, false) AS "unique", concat(indexprs, indpred) AS nodes,
  (SELECT json_agg(format('ALTER COLUMN %s SET STATISTICS %s', attnum, attstattarget) ORDER BY attnum)
   FROM pg_attribute WHERE indexprs IS NOT NULL AND attrelid = indexrelid AND attstattarget >= 0) AS changes
FROM pg_index, LATERAL (SELECT tableoid, * FROM pg_class WHERE oid = indexrelid OFFSET 0) c
WHERE indrelid = ANY ($relations) AND indrelid <> ALL ($blocked) AND (indisvalid OR relkind = 'I')
  AND $index_or_key LIKE 'index:%';

SELECT 'index_attachment:' || split_part($index_or_key, ':', 2) AS id, $index_or_key AS parent,
  inhparent::regclass AS signature,
  (SELECT $index_or_key || ' attachment:' || child.indrelid || ':' || indrelid FROM pg_index WHERE indexrelid = inhparent) AS needs
FROM pg_index child, LATERAL (SELECT inhparent FROM pg_inherits WHERE inhrelid = indexrelid OFFSET 0) i
WHERE indrelid = ANY ($relations);

SELECT 'replica_identity:' || c.oid AS id, c.oid AS relation, i.id AS needs,
  CASE relreplident WHEN 'f' THEN 'FULL' ELSE coalesce('USING INDEX ' || i.name, 'NOTHING') END AS sql
FROM pg_class c LEFT JOIN LATERAL (
  SELECT $index_or_key AS id, (SELECT quote_ident(relname) FROM pg_class WHERE oid = indexrelid) AS name
  FROM pg_index WHERE indrelid = c.oid AND indisreplident LIMIT 1) i ON true
WHERE c.oid = ANY ($relations) AND relkind IN ('r', 'p') AND relreplident <> 'd';

SELECT 'setting:' || indrelid AS id, indrelid AS relation, 'cluster' AS name, $index_or_key AS needs,
  (SELECT quote_ident(relname) FROM pg_class WHERE oid = indexrelid) AS sql
FROM pg_index WHERE indrelid = ANY ($relations) AND indisclustered
