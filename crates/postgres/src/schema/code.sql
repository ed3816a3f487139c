SELECT p.oid, p.oid::regprocedure AS signature, p.provolatile, CASE WHEN p.oid < 16384 THEN p.proname END AS built_in,
  (SELECT refobjid FROM pg_depend WHERE classid = p.tableoid AND objid = p.oid AND deptype = 'e') AS extension
FROM pg_proc p WHERE p.oid = ANY ($calls);

-- The view reads every extension's control file, so it is left alone where there is no need.
SELECT e.oid AS trusted FROM pg_extension e
WHERE e.oid >= 16384 AND (e.extname, e.extversion) IN (SELECT name, version FROM pg_available_extension_versions() WHERE trusted)
  AND EXISTS (SELECT FROM pg_extension WHERE oid >= 16384)
