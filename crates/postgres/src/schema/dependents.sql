-- The relations that have a part which depends on the relation `used`, or on its row type.
SELECT d.classid, d.objid, d.deptype, CASE d.classid
    WHEN 'pg_rewrite'::regclass THEN (SELECT ev_class FROM pg_rewrite WHERE oid = d.objid)
    WHEN 'pg_constraint'::regclass THEN (SELECT conrelid FROM pg_constraint WHERE oid = d.objid)
    WHEN 'pg_policy'::regclass THEN (SELECT polrelid FROM pg_policy WHERE oid = d.objid)
    WHEN 'pg_trigger'::regclass THEN (SELECT tgrelid FROM pg_trigger WHERE oid = d.objid)
    WHEN 'pg_attrdef'::regclass THEN (SELECT adrelid FROM pg_attrdef WHERE oid = d.objid)
    WHEN 'pg_class'::regclass THEN CASE WHEN d.objsubid > 0 THEN d.objid END
  END AS relation
FROM (VALUES ('pg_class'::regclass::oid, used.oid), ('pg_type'::regclass::oid, used.reltype)) AS it (class, oid)
CROSS JOIN LATERAL (SELECT * FROM pg_depend WHERE refclassid = it.class AND refobjid = it.oid OFFSET 0) d
