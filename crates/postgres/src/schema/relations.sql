SELECT CASE c.relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized_view' WHEN 'S' THEN 'sequence'
                      WHEN 'c' THEN 'composite' ELSE 'table' END || ':' || c.oid AS id
FROM pg_class c
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'S', 'c') AND (c.relkind = 'c' OR $chosen) AND c.relnamespace IN $schemas
  AND (c.tableoid, c.oid) NOT IN $members AND ('pg_type'::regclass::oid, c.reltype) NOT IN $members
