SELECT d.classoid AS classid, d.objoid AS objid, d.objsubid, d.description AS comment
FROM unnest($classes, $objects) AS object (class, oid),
  LATERAL (SELECT * FROM pg_description WHERE objoid = object.oid AND classoid = object.class OFFSET 0) d;

WITH edges AS MATERIALIZED (
  SELECT d.* FROM unnest($classes, $objects) AS object (class, oid),
    LATERAL (SELECT * FROM pg_depend WHERE classid = object.class AND objid = object.oid OFFSET 0) d
  WHERE d.deptype IN ('n', 'a') AND (d.refobjid >= 16384 OR d.refclassid = 'pg_namespace'::regclass AND d.refobjid = 2200)
),
-- An implicit object stands for the one that it came with: an array for its element, a row type for its table, an index
-- for its key, a member for its extension. The longest chain is array, multirange, range, extension.
meant AS MATERIALIZED (
  WITH RECURSIVE chain (refclassid, refobjid, class, oid, depth) AS (
    SELECT DISTINCT refclassid, refobjid, refclassid, refobjid, 0 FROM edges
    UNION ALL
    SELECT chain.refclassid, chain.refobjid, d.refclassid, d.refobjid, depth + 1 FROM chain, LATERAL (
      SELECT * FROM pg_depend
      WHERE classid = chain.class AND objid = chain.oid AND objsubid = 0
        AND (deptype = 'e' OR deptype = 'i' AND refobjsubid = 0)
      ORDER BY deptype LIMIT 1) d
    WHERE depth < 5
  )
  SELECT DISTINCT ON (refclassid, refobjid) * FROM chain ORDER BY refclassid, refobjid, depth DESC
),
named AS MATERIALIZED (
  SELECT refclassid, refobjid, CASE class
    WHEN 'pg_namespace'::regclass THEN 'schema:' || m.oid
    WHEN 'pg_extension'::regclass THEN 'extension:' || m.oid
    WHEN 'pg_collation'::regclass THEN 'collation:' || m.oid
    WHEN 'pg_operator'::regclass THEN 'operator:' || m.oid
    WHEN 'pg_cast'::regclass THEN 'cast:' || m.oid
    WHEN 'pg_ts_dict'::regclass THEN 'text_search_dictionary:' || m.oid
    WHEN 'pg_ts_config'::regclass THEN 'text_search_configuration:' || m.oid
    WHEN 'pg_proc'::regclass THEN
      (SELECT CASE prokind WHEN 'a' THEN 'aggregate:' ELSE 'function:' END || oid FROM pg_proc WHERE oid = m.oid)
    WHEN 'pg_constraint'::regclass THEN
      (SELECT CASE contype WHEN 'n' THEN 'not_null:' || conrelid || ':' || conkey[1] ELSE 'key:' || oid END
       FROM pg_constraint WHERE oid = m.oid)
    WHEN 'pg_type'::regclass THEN
      (SELECT CASE typtype WHEN 'e' THEN 'enum:' || oid WHEN 'd' THEN 'domain:' || oid WHEN 'r' THEN 'range:' || oid
                           WHEN 'c' THEN 'composite:' || typrelid END
       FROM pg_type WHERE oid = m.oid)
    WHEN 'pg_class'::regclass THEN
      (SELECT CASE WHEN relkind IN ('r', 'p') THEN 'table:' WHEN relkind IN ('i', 'I') THEN 'index:'
                   WHEN relkind = 'v' THEN 'view:' WHEN relkind = 'm' THEN 'materialized_view:'
                   WHEN relkind = 'S' THEN
                     coalesce((SELECT 'identity:' FROM pg_depend WHERE classid = m.class AND objid = m.oid AND deptype = 'i'),
                              'sequence:')
              END || oid
       FROM pg_class WHERE oid = m.oid)
  END AS id, 'other:' || m.oid || ':' || class AS other
  FROM meant m
),
-- A window in place of a join, which the planner might make quadratic for want of statistics.
both_kinds AS (
  SELECT classid, objid, objsubid, deptype, refobjid, refobjsubid,
    max(id) OVER (PARTITION BY refclassid, refobjid) AS id
  FROM (SELECT classid, objid, objsubid, deptype, refclassid, refobjid, refobjsubid, NULL AS id FROM edges
        UNION ALL
        SELECT NULL, NULL, NULL, NULL, refclassid, refobjid, NULL, coalesce(id, other) FROM named) mixed
)
SELECT classid, objid, objsubid, deptype,
  CASE WHEN refobjsubid > 0 AND (id LIKE 'table:%' OR id LIKE 'composite:%')
       THEN 'column:' || refobjid || ':' || refobjsubid ELSE id END AS need
FROM both_kinds WHERE classid IS NOT NULL
