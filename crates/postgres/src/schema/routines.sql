SELECT 'function:' || p.oid AS id, p.tableoid || ':' || p.oid AS addresses, proname AS name,
  (SELECT nspname FROM pg_namespace WHERE oid = pronamespace) AS schema,
  oidvectortypes(proargtypes) AS signature, pg_get_functiondef(p.oid) AS sql,
  pg_get_function_identity_arguments(p.oid) AS arguments, pg_get_function_result(p.oid) AS result,
  nullif(pronargdefaults, 0) AS defaults, nullif(prokind = 'p', false) AS procedure,
  nullif(prosecdef, false) AS security_definer,
  proowner AS owner_oid, coalesce(proacl, acldefault('f', proowner)) AS acl
FROM pg_proc p
WHERE p.oid >= 16384 AND prokind <> 'a' AND pronamespace IN $schemas AND (p.tableoid, p.oid) NOT IN $members
  AND p.oid <> ALL ($blocked)
  AND (SELECT true FROM pg_depend WHERE classid = p.tableoid AND objid = p.oid AND deptype = 'i' LIMIT 1) IS NULL;

SELECT 'aggregate:' || p.oid AS id, p.tableoid || ':' || p.oid AS addresses, proname AS name,
  (SELECT nspname FROM pg_namespace WHERE oid = pronamespace) AS schema,
  CASE WHEN pronargs = 0 THEN '*' ELSE oidvectortypes(proargtypes) END AS signature, oidvectortypes(proargtypes) AS types,
  pg_get_function_identity_arguments(p.oid) AS arguments, pg_get_function_result(p.oid) AS result,
  '(' || CASE WHEN pronargs = 0 THEN '*' ELSE pg_get_function_arguments(p.oid) END || ') (' || concat_ws(', ',
    (SELECT string_agg(format('%s = %s.%I', word, f.pronamespace::regnamespace, f.proname), ', ' ORDER BY word COLLATE "C")
     FROM (VALUES ('SFUNC', aggtransfn), ('FINALFUNC', aggfinalfn), ('COMBINEFUNC', aggcombinefn),
                  ('SERIALFUNC', aggserialfn), ('DESERIALFUNC', aggdeserialfn), ('MSFUNC', aggmtransfn),
                  ('MINVFUNC', aggminvtransfn), ('MFINALFUNC', aggmfinalfn)) AS step (word, function)
     JOIN pg_proc f ON f.oid = step.function),
    'STYPE = ' || format_type(aggtranstype, NULL), 'SSPACE = ' || nullif(aggtransspace, 0),
    'MSTYPE = ' || format_type(nullif(aggmtranstype, 0), NULL), 'MSSPACE = ' || nullif(aggmtransspace, 0),
    'INITCOND = ' || quote_literal(agginitval), 'MINITCOND = ' || quote_literal(aggminitval),
    CASE WHEN aggfinalextra THEN 'FINALFUNC_EXTRA' END, CASE WHEN aggmfinalextra THEN 'MFINALFUNC_EXTRA' END,
    'FINALFUNC_MODIFY = ' || CASE aggfinalmodify WHEN 'r' THEN 'READ_ONLY' WHEN 's' THEN 'SHAREABLE' ELSE 'READ_WRITE' END,
    'MFINALFUNC_MODIFY = ' || CASE aggmfinalmodify WHEN 'r' THEN 'READ_ONLY' WHEN 's' THEN 'SHAREABLE' ELSE 'READ_WRITE' END,
    (SELECT format('SORTOP = OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator WHERE oid = aggsortop),
    CASE WHEN aggkind = 'h' THEN 'HYPOTHETICAL' END,
    'PARALLEL = ' || CASE proparallel WHEN 's' THEN 'SAFE' WHEN 'r' THEN 'RESTRICTED' ELSE 'UNSAFE' END) || ')' AS sql,
  proowner AS owner_oid, coalesce(proacl, acldefault('f', proowner)) AS acl
FROM pg_aggregate JOIN pg_proc p ON p.oid = aggfnoid
WHERE aggfnoid::oid >= 16384 AND pronamespace IN $schemas AND (p.tableoid, p.oid) NOT IN $members;

SELECT 'operator:' || o.oid AS id, o.tableoid || ':' || o.oid AS addresses, oprname AS name,
  (SELECT nspname FROM pg_namespace WHERE oid = oprnamespace) AS schema, pg_get_userbyid(oprowner) AS owner,
  coalesce(format_type(nullif(oprleft, 0), NULL), 'NONE') || ', ' || format_type(oprright, NULL) AS signature,
  concat_ws(', ', 'FUNCTION = ' || oprcode::text,
    'LEFTARG = ' || format_type(nullif(oprleft, 0), NULL), 'RIGHTARG = ' || format_type(oprright, NULL),
    (SELECT format('COMMUTATOR = OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator WHERE oid = o.oprcom),
    (SELECT format('NEGATOR = OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator WHERE oid = o.oprnegate),
    'RESTRICT = ' || nullif(oprrest::oid, 0)::regproc, 'JOIN = ' || nullif(oprjoin::oid, 0)::regproc,
    CASE WHEN oprcanhash THEN 'HASHES' END, CASE WHEN oprcanmerge THEN 'MERGES' END) AS sql
FROM pg_operator o
WHERE o.oid >= 16384 AND oprcode::oid <> 0 AND oprnamespace IN $schemas AND (o.tableoid, o.oid) NOT IN $members;

SELECT 'cast:' || c.oid AS id, c.tableoid || ':' || c.oid AS addresses,
  format_type(castsource, NULL) || ' AS ' || format_type(casttarget, NULL) AS signature,
  CASE castmethod WHEN 'f' THEN 'WITH FUNCTION ' || castfunc::regprocedure WHEN 'i' THEN 'WITH INOUT' ELSE 'WITHOUT FUNCTION' END
    || CASE castcontext WHEN 'a' THEN ' AS ASSIGNMENT' WHEN 'i' THEN ' AS IMPLICIT' ELSE '' END AS sql
FROM pg_cast c
WHERE c.oid >= 16384 AND (c.tableoid, c.oid) NOT IN $members
  AND (SELECT true FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'i' LIMIT 1) IS NULL
