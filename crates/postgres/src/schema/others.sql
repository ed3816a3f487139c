SELECT 'text_search_dictionary:' || d.oid AS id, d.tableoid || ':' || d.oid AS addresses, dictname AS name,
  (SELECT nspname FROM pg_namespace WHERE oid = dictnamespace) AS schema, pg_get_userbyid(dictowner) AS owner,
  (SELECT concat_ws(', ', format('TEMPLATE = %s.%I', tmplnamespace::regnamespace, tmplname), dictinitoption)
   FROM pg_ts_template WHERE oid = dicttemplate) AS sql
FROM pg_ts_dict d WHERE d.oid >= 16384 AND dictnamespace IN $schemas AND (d.tableoid, d.oid) NOT IN $members;

SELECT 'text_search_configuration:' || c.oid AS id, c.tableoid || ':' || c.oid AS addresses, cfgname AS name,
  (SELECT nspname FROM pg_namespace WHERE oid = cfgnamespace) AS schema, pg_get_userbyid(cfgowner) AS owner,
  (SELECT format('PARSER = %s.%I', prsnamespace::regnamespace, prsname) FROM pg_ts_parser WHERE oid = cfgparser) AS sql,
  (SELECT json_agg(format('ADD MAPPING FOR %I WITH %s', alias, dictionaries) ORDER BY tokid)
   FROM ts_token_type(cfgparser), LATERAL (
     SELECT string_agg(mapdict::regdictionary::text, ', ' ORDER BY mapseqno) AS dictionaries
     FROM pg_ts_config_map WHERE mapcfg = c.oid AND maptokentype = tokid) mapping
   WHERE dictionaries IS NOT NULL) AS changes
FROM pg_ts_config c WHERE c.oid >= 16384 AND cfgnamespace IN $schemas AND (c.tableoid, c.oid) NOT IN $members;

SELECT 'other:' || oid || ':' || class AS id, identified.type, identified.identity AS name
FROM (
  SELECT tableoid, oid, relnamespace FROM pg_class WHERE oid = ANY (ARRAY(SELECT ftrelid FROM pg_foreign_table))
  UNION ALL SELECT tableoid, oid, typnamespace FROM pg_type
            WHERE typtype IN ('b', 'p') AND typsubscript <> 'array_subscript_handler'::regproc
  UNION ALL SELECT tableoid, oid, opcnamespace FROM pg_opclass
  UNION ALL SELECT tableoid, oid, opfnamespace FROM pg_opfamily
  UNION ALL SELECT tableoid, oid, connamespace FROM pg_conversion
  UNION ALL SELECT tableoid, oid, prsnamespace FROM pg_ts_parser
  UNION ALL SELECT tableoid, oid, tmplnamespace FROM pg_ts_template
  UNION ALL SELECT tableoid, oid, defaclnamespace FROM pg_default_acl
  -- A partition's copy of a trigger, which was switched on or off by itself.
  UNION ALL SELECT tableoid, oid, 0 FROM pg_trigger t
            WHERE tgconstrrelid = 0 AND tgenabled <> (SELECT tgenabled FROM pg_trigger WHERE oid = t.tgparentid)
  UNION ALL SELECT tableoid, oid, 0 FROM pg_language
  UNION ALL SELECT tableoid, oid, 0 FROM pg_transform
  UNION ALL SELECT tableoid, oid, 0 FROM pg_am
  UNION ALL SELECT tableoid, oid, 0 FROM pg_foreign_data_wrapper
  UNION ALL SELECT tableoid, oid, 0 FROM pg_foreign_server
) AS object (class, oid, namespace), pg_identify_object(class, oid, 0) AS identified
WHERE oid >= 16384 AND (namespace = 0 OR namespace IN $schemas) AND (class, oid) NOT IN $members
  AND identified.identity IS NOT NULL
