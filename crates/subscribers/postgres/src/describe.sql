-- For each schema of $1 and name of $2: that table and its partitions as one JSON object, or NULL.
SELECT (
WITH RECURSIVE target AS (
    SELECT c.* FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE (n.nspname, c.relname) = (asked.schema, asked.name)
), tree(id) AS (
    SELECT oid FROM target
    UNION ALL
    SELECT c.oid FROM tree JOIN pg_inherits i ON i.inhparent = tree.id JOIN pg_class c ON c.oid = i.inhrelid AND c.relispartition
), enforced AS (
    SELECT i.* FROM tree JOIN pg_index i ON i.indrelid = tree.id WHERE (i.indisunique OR i.indisexclusion) AND i.indimmediate
), covered(id, number) AS (
    SELECT indrelid, unnest(indkey[0:indnkeyatts - 1])::int4 FROM enforced
    UNION
    SELECT indrelid, d.refobjsubid
    FROM enforced JOIN pg_depend d ON (d.classid, d.objid, d.refclassid, d.refobjid) = ('pg_class'::regclass, indexrelid, 'pg_class'::regclass, indrelid)
    WHERE indexprs IS NOT NULL OR indpred IS NOT NULL
    UNION
    -- A row that changes partition meets that partition's indexes. The partition key's columns depend on their table.
    SELECT d.objid, d.objsubid
    FROM tree JOIN pg_depend d ON (d.classid, d.objid, d.refobjid, d.deptype) = ('pg_class'::regclass, tree.id, tree.id, 'i')
    WHERE EXISTS (TABLE enforced)
), guarded AS (
    -- With the inputs of generated columns, which PostgreSQL 14 records on the column and later ones on its expression.
    SELECT a.attname
    FROM covered c
    JOIN pg_attribute a ON a.attrelid = c.id AND (a.attnum = c.number OR a.attnum IN (
        SELECT d.refobjsubid
        FROM pg_attrdef e
        JOIN pg_depend d ON (d.refclassid, d.refobjid) = ('pg_class'::regclass, c.id) AND (d.classid, d.objid, d.objsubid)
            IN (('pg_attrdef'::regclass, e.oid, 0), ('pg_class'::regclass, c.id, c.number))
        WHERE (e.adrelid, e.adnum) = (c.id, c.number)
    ))
), reaction(enabled) AS (
    -- A deferrable unique constraint has a trigger too, but only to check.
    SELECT g.tgenabled FROM tree JOIN pg_trigger g ON g.tgrelid = tree.id
    WHERE NOT EXISTS (SELECT FROM pg_constraint k WHERE k.oid = g.tgconstraint AND k.contype IN ('p', 'u', 'x'))
    UNION
    SELECT r.ev_enabled FROM tree JOIN pg_rewrite r ON r.ev_class = tree.id
)
SELECT jsonb_build_object(
    'kind', t.relkind,
    'reactions', ARRAY(SELECT enabled::text FROM reaction),
    -- Built-in functions and operators have no entries in pg_depend.
    'calls_functions', EXISTS (
        SELECT FROM (
            SELECT 'pg_class'::regclass, id FROM tree
            UNION ALL SELECT 'pg_class'::regclass, indexrelid FROM tree JOIN pg_index ON indrelid = id
            UNION ALL SELECT 'pg_attrdef'::regclass, e.oid FROM tree JOIN pg_attrdef e ON adrelid = id
            UNION ALL SELECT 'pg_constraint'::regclass, k.oid FROM tree JOIN pg_constraint k ON conrelid = id
            UNION ALL SELECT 'pg_constraint'::regclass, k.oid FROM pg_constraint k
            WHERE conrelid = 0 AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = t.oid AND atttypid >= 16384)
        ) AS part(class, id)
        JOIN pg_depend d ON (d.classid, d.objid) = (part.class, part.id)
        WHERE d.refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass)),
    'volatile', EXISTS (
        SELECT FROM tree JOIN pg_class c ON c.oid = tree.id WHERE c.relkind = 'f' OR c.relkind = 'r' AND c.relpersistence = 'u'),
    'row_security', row_security_active(t.oid),
    'schema_usable', has_schema_privilege(t.relnamespace, 'USAGE'),
    'rights_lacking', ARRAY(
        SELECT r FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) r WHERE NOT has_table_privilege(t.oid, r)),
    'columns', ARRAY(
        SELECT jsonb_build_object(
            'name', a.attname,
            'type_name', format_type(a.atttypid, a.atttypmod),
            'bare_type', format_type(a.atttypid, -1),
            'base_type', CASE y.typtype WHEN 'd' THEN (
                WITH RECURSIVE base(id, modifier) AS (
                    SELECT y.typbasetype, y.typtypmod
                    UNION ALL
                    SELECT b.typbasetype, b.typtypmod FROM base JOIN pg_type b ON b.oid = base.id AND b.typtype = 'd'
                )
                SELECT format_type(id, modifier) FROM base JOIN pg_type b ON b.oid = base.id AND b.typtype <> 'd'
            ) ELSE format_type(a.atttypid, a.atttypmod) END,
            'not_null', a.attnotnull,
            'has_default', a.atthasdef OR a.attidentity <> '' OR y.typdefaultbin IS NOT NULL,
            'generated', a.attgenerated <> '',
            'fixed', a.attidentity = 'a',
            'exact', (y.typtype = 'e' OR coalesce(nullif(y.typbasetype, 0), y.oid) = ANY (
                    '{bool,bytea,date,int2,int4,int8,oid,text,time,timestamp,timestamptz,uuid,varchar}'::regtype[]))
                AND NOT EXISTS (SELECT FROM pg_collation l WHERE l.oid = a.attcollation AND NOT l.collisdeterministic),
            'guarded', a.attname IN (TABLE guarded))
        FROM pg_attribute a JOIN pg_type y ON y.oid = a.atttypid
        WHERE a.attrelid = t.oid AND a.attnum > 0 AND NOT a.attisdropped
        ORDER BY a.attnum),
    'indexes', ARRAY(
        SELECT jsonb_build_object(
            'primary', i.indisprimary,
            'unique', i.indisunique,
            'deferrable', NOT i.indimmediate,
            'hashed', amname = 'hash',
            'columns', ARRAY(
                SELECT jsonb_build_array(a.attname, format(
                    '%s OPERATOR(%s.%s)', 'COLLATE ' || nullif(nullif(i.indcollation[place], 0), a.attcollation)::regcollation,
                    o.oprnamespace::regnamespace, o.oprname))
                FROM generate_series(0, i.indnkeyatts - 1) place
                JOIN pg_attribute a ON (a.attrelid, a.attnum) = (t.oid, i.indkey[place])
                JOIN pg_opclass c ON c.oid = i.indclass[place]
                JOIN pg_amop m ON (m.amopfamily, m.amoplefttype, m.amoprighttype, m.amopstrategy)
                    = (c.opcfamily, c.opcintype, c.opcintype, CASE amname WHEN 'hash' THEN 1 ELSE 3 END)
                JOIN pg_operator o ON o.oid = m.amopopr
                ORDER BY place))
        FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid JOIN pg_am ON pg_am.oid = x.relam AND amname IN ('btree', 'hash')
        WHERE i.indrelid = t.oid AND i.indisvalid AND i.indexprs IS NULL AND i.indpred IS NULL
        ORDER BY NOT i.indisprimary, NOT i.indisreplident, i.indexrelid)
)
FROM target t
) FROM unnest($1::name[], $2::name[]) WITH ORDINALITY AS asked(schema, name, turn) ORDER BY turn
