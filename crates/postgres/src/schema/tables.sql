SELECT CASE relkind WHEN 'v' THEN 'view:' WHEN 'm' THEN 'materialized_view:' ELSE 'table:' END || c.oid AS id,
  concat_ws(' ', c.tableoid || ':' || c.oid,
    (SELECT tableoid || ':' || oid FROM pg_rewrite WHERE ev_class = c.oid AND ev_type = '1')) AS addresses,
  (SELECT nspname FROM pg_namespace WHERE oid = relnamespace) AS schema, relname AS name,
  CASE WHEN relkind IN ('v', 'm') THEN pg_get_viewdef(c.oid) ELSE '' END AS sql,
  CASE WHEN relkind = 'p' THEN pg_get_partkeydef(c.oid) END AS partition_by,
  (SELECT partexprs FROM pg_partitioned_table WHERE partrelid = c.oid) AS nodes,
  CASE WHEN relpersistence = 'u' THEN 'unlogged' END AS persistence,
  format_type(nullif(reloftype, 0), NULL) AS "of",
  (SELECT quote_ident(amname) FROM pg_am WHERE oid = relam AND amname <> 'heap') AS access_method,
  CASE WHEN relkind = 'v' THEN
    (SELECT string_agg(format('%I = %L', option_name, option_value), ', ') FROM pg_options_to_table(reloptions)) END AS options,
  CASE WHEN relkind = 'v' THEN
    (SELECT string_agg(format(E'%I %s %s\n', attname, format_type(atttypid, atttypmod), attcollation::regcollation), '' ORDER BY attnum)
     FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0) END AS columns,
  relowner AS owner_oid, coalesce(relacl, acldefault('r', relowner)) AS acl
FROM pg_class c
WHERE c.oid = ANY ($relations) AND (relkind = 'r' OR relkind IN ('p', 'v', 'm') AND c.oid <> ALL ($blocked));

-- A sequence that is no identity's is an object by itself.
SELECT CASE WHEN d.refobjid IS NULL THEN 'sequence:' ELSE 'identity:' END || c.oid AS id,
  'column:' || d.refobjid || ':' || d.refobjsubid AS parent, 'not_null:' || d.refobjid || ':' || d.refobjsubid AS needs,
  c.tableoid || ':' || c.oid AS addresses, relname AS name,
  (SELECT nspname FROM pg_namespace WHERE oid = relnamespace AND d.refobjid IS NULL) AS schema,
  concat_ws(' ', CASE WHEN d.refobjid IS NULL THEN 'AS ' || format_type(seqtypid, NULL) END,
    'INCREMENT BY', seqincrement, 'MINVALUE', seqmin, 'MAXVALUE', seqmax, 'START WITH', seqstart, 'CACHE', seqcache,
    CASE WHEN seqcycle THEN 'CYCLE' ELSE 'NO CYCLE' END) AS sql,
  CASE WHEN relpersistence = 'u' AND d.refobjid IS NULL THEN 'unlogged' END AS persistence,
  (SELECT CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END FROM pg_attribute
   WHERE attrelid = d.refobjid AND attnum = d.refobjsubid) AS generated,
  relowner AS owner_oid, coalesce(relacl, acldefault('s', relowner)) AS acl
FROM pg_sequence s
CROSS JOIN LATERAL (SELECT tableoid, * FROM pg_class WHERE oid = seqrelid OFFSET 0) c
LEFT JOIN LATERAL (SELECT * FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'i' LIMIT 1) d ON true
WHERE seqrelid = ANY ($relations);

SELECT 'sequence_owner:' || seqrelid AS id, 'sequence:' || seqrelid AS parent,
  'column:' || refobjid || ':' || refobjsubid AS needs,
  (SELECT refobjid::regclass || '.' || quote_ident(attname) FROM pg_attribute
   WHERE attrelid = refobjid AND attnum = refobjsubid) AS sql
FROM pg_sequence, LATERAL (
  SELECT * FROM pg_depend
  WHERE classid = 'pg_class'::regclass AND objid = seqrelid AND refclassid = classid AND deptype = 'a' LIMIT 1) d
WHERE seqrelid = ANY ($relations);

SELECT 'column:' || attrelid || ':' || attnum AS id, attrelid AS relation, attname AS name,
  concat_ws(' ', c.tableoid || ':' || attrelid || ':' || attnum, d.tableoid || ':' || d.oid) AS addresses,
  format_type(atttypid, atttypmod) || CASE WHEN attcollation = 0 THEN '' ELSE coalesce(
    (SELECT ' COLLATE ' || attcollation::regcollation FROM pg_type WHERE oid = atttypid AND typcollation <> attcollation), '')
  END AS sql,
  pg_get_expr(adbin, attrelid) AS generated, adbin AS nodes, nullif(attgenerated = 'v', false) AS virtual,
  nullif(NOT attislocal OR reloftype <> 0, false) AS inherited, NULL::oid AS owner_oid, attacl AS acl
FROM pg_class c
CROSS JOIN LATERAL (SELECT * FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped OFFSET 0) a
LEFT JOIN LATERAL (SELECT tableoid, * FROM pg_attrdef WHERE attgenerated <> '' AND adrelid = attrelid AND adnum = attnum OFFSET 0) d ON true
WHERE c.oid = ANY ($relations) AND relkind <> 'S' AND (attgenerated = '' OR c.oid <> ALL ($blocked));

-- A default names no column, so it can be printed without its table, and without a lock.
SELECT 'default:' || adrelid || ':' || adnum AS id, 'column:' || adrelid || ':' || adnum AS parent,
  d.tableoid || ':' || d.oid AS addresses, pg_get_expr(adbin, 0) AS sql, adbin AS nodes
FROM pg_attrdef d
WHERE adrelid = ANY ($relations) AND (SELECT attgenerated = '' FROM pg_attribute WHERE attrelid = adrelid AND attnum = adnum);

SELECT 'attachment:' || inhrelid || ':' || inhparent AS id, inhrelid AS relation, 'table:' || inhparent AS needs,
  (SELECT format('"%s"."%s"', replace(nspname, '"', '""'), replace(relname, '"', '""'))
   FROM pg_class p JOIN pg_namespace n ON n.oid = relnamespace WHERE p.oid = inhparent) AS signature,
  (SELECT coalesce(pg_get_expr(relpartbound, 0), '') FROM pg_class WHERE oid = inhrelid) AS sql,
  nullif(inhseqno, 1) AS position
FROM pg_inherits WHERE inhrelid = ANY ($relations) AND NOT inhdetachpending;

SELECT 'setting:' || c.oid AS id, c.oid AS relation, setting.*
FROM pg_class c, LATERAL (
  SELECT 'row security', '' WHERE relrowsecurity
  UNION ALL SELECT 'force row security', '' WHERE relforcerowsecurity
  UNION ALL SELECT * FROM pg_options_to_table(reloptions) WHERE relkind <> 'v'
  UNION ALL SELECT 'toast.' || option_name, option_value
            FROM pg_options_to_table((SELECT reloptions FROM pg_class WHERE oid = c.reltoastrelid))
) AS setting (name, sql)
WHERE c.oid = ANY ($relations);

SELECT 'setting:' || attrelid || ':' || attnum AS id, 'column:' || attrelid || ':' || attnum AS parent, setting.*
FROM pg_attribute, LATERAL (
  SELECT 'storage', words ->> attstorage::text, words ->> typstorage::text
  FROM pg_type, CAST('{"p": "PLAIN", "e": "EXTERNAL", "m": "MAIN", "x": "EXTENDED"}' AS jsonb) AS words
  WHERE oid = atttypid AND typstorage <> attstorage
  UNION ALL SELECT 'compression', CASE attcompression WHEN 'l' THEN 'lz4' ELSE 'pglz' END, NULL WHERE attcompression <> ''
  UNION ALL SELECT 'statistics', attstattarget::text, NULL WHERE attstattarget >= 0
  UNION ALL SELECT *, NULL FROM pg_options_to_table(attoptions)
) AS setting (name, sql, "default")
WHERE attrelid = ANY ($relations) AND attnum > 0 AND NOT attisdropped
  AND (attlen = -1 OR attstattarget >= 0 OR attoptions IS NOT NULL)
