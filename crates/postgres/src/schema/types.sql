SELECT 'schema:' || oid AS id, tableoid || ':' || oid AS addresses, nspname AS name,
  nspowner AS owner_oid, coalesce(nspacl, acldefault('n', nspowner)) AS acl
FROM pg_namespace WHERE oid IN $schemas AND (tableoid, oid) NOT IN $members;

SELECT 'extension:' || oid AS id, tableoid || ':' || oid AS addresses, extname AS name,
  extnamespace::regnamespace AS in_schema
FROM pg_extension WHERE oid >= 16384 AND (extnamespace IN $schemas OR extnamespace = 'pg_catalog'::regnamespace);

-- The columns that hold the locale differ between versions.
SELECT 'collation:' || c.oid AS id, c.tableoid || ':' || c.oid AS addresses, nspname AS schema, collname AS name,
  pg_get_userbyid(collowner) AS owner,
  concat_ws(', ',
    'PROVIDER = ' || CASE collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,
    CASE WHEN collprovider = 'c' THEN format('LC_COLLATE = %L, LC_CTYPE = %L', collcollate, collctype)
         ELSE format('LOCALE = %L', coalesce(fields ->> 'colllocale', fields ->> 'colliculocale', collcollate)) END,
    'RULES = ' || quote_literal(fields ->> 'collicurules'),
    CASE WHEN NOT collisdeterministic THEN 'DETERMINISTIC = false' END) AS sql
FROM pg_collation c JOIN pg_namespace n ON n.oid = collnamespace, to_jsonb(c) AS fields
WHERE c.oid >= 16384 AND collnamespace IN $schemas AND (c.tableoid, c.oid) NOT IN $members;

SELECT CASE typtype WHEN 'e' THEN 'enum:' || t.oid WHEN 'd' THEN 'domain:' || t.oid WHEN 'r' THEN 'range:' || t.oid
                    ELSE 'composite:' || typrelid END AS id,
  t.tableoid || ':' || t.oid AS addresses, typname AS name,
  (SELECT nspname FROM pg_namespace WHERE oid = typnamespace) AS schema,
  typowner AS owner_oid, coalesce(typacl, acldefault('T', typowner)) AS acl,
  (SELECT json_agg(json_build_array(oid::int8, enumlabel) ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid) AS labels,
  (SELECT format('funcid %s funcid %s', rngsubdiff::oid, rngcanonical::oid) FROM pg_range WHERE rngtypid = t.oid) AS nodes,
  CASE typtype
    WHEN 'd' THEN format_type(typbasetype, typtypmod) || coalesce(
      (SELECT ' COLLATE ' || t.typcollation::regcollation FROM pg_type base
       WHERE base.oid = t.typbasetype AND base.typcollation <> t.typcollation), '')
    WHEN 'r' THEN (
      SELECT concat_ws(', ', 'SUBTYPE = ' || format_type(rngsubtype, NULL),
        'MULTIRANGE_TYPE_NAME = ' || format_type(rngmultitypid, NULL),
        (SELECT format('SUBTYPE_OPCLASS = %s.%I', opcnamespace::regnamespace, opcname) FROM pg_opclass
         WHERE oid = rngsubopc AND NOT opcdefault),
        (SELECT 'COLLATION = ' || rngcollation::regcollation FROM pg_type WHERE oid = rngsubtype AND typcollation <> rngcollation),
        'CANONICAL = ' || nullif(rngcanonical::oid, 0)::regproc, 'SUBTYPE_DIFF = ' || nullif(rngsubdiff::oid, 0)::regproc)
      FROM pg_range WHERE rngtypid = t.oid)
    ELSE ''
  END AS sql
FROM pg_type t
WHERE t.oid >= 16384 AND typnamespace IN $schemas AND (t.tableoid, t.oid) NOT IN $members
  AND (typtype IN ('e', 'd', 'r') OR typrelid = ANY (ARRAY(SELECT oid FROM pg_class WHERE oid = ANY ($relations) AND relkind = 'c')));

SELECT 'default:' || oid AS id, 'domain:' || oid AS parent, tableoid || ':' || oid AS addresses,
  pg_get_expr(typdefaultbin, 0) AS sql, typdefaultbin AS nodes
FROM pg_type WHERE oid >= 16384 AND typtype = 'd' AND typdefaultbin IS NOT NULL;

SELECT 'not_null:' || t.oid AS id, 'domain:' || t.oid AS parent, c.tableoid || ':' || c.oid AS addresses, conname AS name
FROM pg_type t LEFT JOIN LATERAL (SELECT tableoid, * FROM pg_constraint WHERE contypid = t.oid AND contype = 'n' LIMIT 1) c ON true
WHERE t.oid >= 16384 AND typtype = 'd' AND typnotnull;

SELECT 'check:' || oid AS id, 'domain:' || contypid AS parent, tableoid || ':' || oid AS addresses, conname AS name,
  pg_get_constraintdef(oid) AS sql, conbin AS nodes
FROM pg_constraint WHERE contypid >= 16384 AND contype = 'c'
