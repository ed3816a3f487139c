-- The expressions of the generated columns of the tables $1.
SELECT a.attrelid AS id, a.attnum::int4 AS number, pg_get_expr(d.adbin, d.adrelid) AS expression
FROM pg_attribute a
JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
WHERE a.attrelid = ANY ($1) AND a.attgenerated <> '' AND NOT a.attisdropped
