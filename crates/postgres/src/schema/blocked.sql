SELECT unnest($locked) AS oid
UNION
SELECT coalesce(dependent.relation, dependent.objid)
FROM pg_class used, LATERAL ($dependents) dependent
WHERE used.oid = ANY ($locked) AND used.relkind <> 'S' AND CASE dependent.classid
  WHEN 'pg_proc'::regclass THEN (SELECT prosqlbody IS NOT NULL FROM pg_proc WHERE oid = dependent.objid)
  ELSE dependent.classid IN ('pg_rewrite'::regclass, 'pg_policy'::regclass, 'pg_class'::regclass)
       AND dependent.relation IS NOT NULL
END
