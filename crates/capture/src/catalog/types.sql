-- The types $1, each with the types that it is made of. An array or multirange comes with its element.
SELECT t.oid AS id, n.nspname AS schema, t.typname AS name,
       CASE WHEN t.typtype = 'm' OR t.typtype = 'b' AND t.typcategory = 'A' AND t.typelem <> 0 THEN 'implied'
            WHEN e.extname IS NOT NULL OR c.relkind <> 'c' THEN 'other'
            ELSE t.typtype::text END AS kind,
       ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder) AS labels,
       ARRAY(SELECT oid FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder) AS label_ids,
       ARRAY(SELECT xmin::text::oid FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder) AS label_writers,
       ARRAY(
           -- CREATE TYPE also writes the row that ties the array type to this one, and nothing writes that row again.
           -- An update overwrites cmin, even if it is rolled back.
           SELECT l.xmax = '0' AND EXISTS (
               SELECT FROM pg_depend tie
               WHERE tie.classid = 'pg_type'::regclass AND tie.objid = t.typarray AND tie.deptype = 'i'
                 AND tie.xmin = l.xmin AND tie.cmin = l.cmin)
           FROM pg_enum l WHERE enumtypid = t.oid ORDER BY enumsortorder
       ) AS labels_are_original,
       ARRAY(SELECT enumsortorder FROM pg_enum WHERE enumtypid = t.oid ORDER BY 1) AS label_ranks,
       CASE t.typtype
           WHEN 'd' THEN concat_ws(' ', format_type(t.typbasetype, t.typtypmod), CASE WHEN t.typnotnull THEN 'NOT NULL' END, (
               SELECT string_agg(format('CONSTRAINT %I %s', k.conname, pg_get_constraintdef(k.oid)), ' ' ORDER BY k.oid)
               FROM pg_constraint k WHERE k.contypid = t.oid AND k.contype = 'c' AND k.convalidated))
           WHEN 'c' THEN format('(%s)', (
               SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum)
               FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped))
           WHEN 'r' THEN (SELECT format('RANGE (subtype = %s)', rngsubtype::regtype) FROM pg_range WHERE rngtypid = t.oid)
           ELSE ''
       END AS sql,
       e.extname::text AS extension,
       ARRAY(
           SELECT attnum::int4 FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped ORDER BY 1
       ) AS fields,
       ARRAY(
           SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum
       ) AS field_types,
       t.typtype::text AS form,
       ARRAY(
           SELECT unnest(ARRAY[t.typelem, t.typbasetype])
           UNION SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped
           UNION SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid
           UNION SELECT rngtypid FROM pg_range WHERE rngmultitypid = t.oid
           ORDER BY 1
       ) AS parts
FROM pg_type t
JOIN pg_namespace n ON n.oid = t.typnamespace
LEFT JOIN pg_class c ON c.oid = t.typrelid
LEFT JOIN pg_depend d ON (d.classid, d.objid, d.deptype) = ('pg_type'::regclass, t.oid, 'e')
LEFT JOIN pg_extension e ON e.oid = d.refobjid
WHERE t.oid = ANY ($1)
