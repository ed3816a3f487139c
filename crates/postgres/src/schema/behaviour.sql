SELECT 'trigger:' || oid AS id, tgrelid AS relation, tableoid || ':' || oid AS addresses, tgname AS name,
  pg_get_triggerdef(oid) AS sql, nullif(tgconstraint <> 0, false) AS "constraint",
  CASE tgenabled WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA' WHEN 'A' THEN 'ENABLE ALWAYS' END AS firing
FROM pg_trigger WHERE tgrelid = ANY ($relations) AND tgrelid <> ALL ($blocked) AND NOT tgisinternal AND tgparentid = 0;

SELECT 'rule:' || oid AS id, ev_class AS relation, tableoid || ':' || oid AS addresses, rulename AS name,
  pg_get_ruledef(oid) AS sql,
  CASE ev_enabled WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA' WHEN 'A' THEN 'ENABLE ALWAYS' END AS firing
FROM pg_rewrite WHERE ev_class = ANY ($relations) AND ev_class <> ALL ($blocked) AND ev_type <> '1';

SELECT 'policy:' || oid AS id, polrelid AS relation, tableoid || ':' || oid AS addresses, polname AS name,
  CASE WHEN polpermissive THEN 'AS PERMISSIVE' ELSE 'AS RESTRICTIVE' END || ' FOR ' ||
    CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END AS sql,
  (SELECT string_agg(CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END, ', ') FROM unnest(polroles) AS role) AS roles,
  pg_get_expr(polqual, polrelid) AS "using", pg_get_expr(polwithcheck, polrelid) AS "check"
FROM pg_policy WHERE polrelid = ANY ($relations) AND polrelid <> ALL ($blocked);

SELECT 'statistics:' || oid AS id, stxrelid AS relation, tableoid || ':' || oid AS addresses, stxname AS name,
  (SELECT nspname FROM pg_namespace WHERE oid = stxnamespace) AS schema, pg_get_statisticsobjdef(oid) AS sql,
  nullif(stxstattarget, -1) AS target, pg_get_userbyid(stxowner) AS owner
FROM pg_statistic_ext WHERE stxrelid = ANY ($relations) AND stxrelid <> ALL ($blocked) AND stxnamespace IN $schemas
