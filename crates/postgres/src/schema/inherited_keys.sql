-- A key to a partitioned table also has a row for each of that table's partitions. Those refer to another table.
WITH RECURSIVE copies (origin, oid, relation, referenced, name) AS (
  SELECT oid, oid, conrelid, confrelid, conname FROM pg_constraint WHERE oid = ANY ($keys)
  UNION ALL
  SELECT origin, c.oid, c.conrelid, referenced, c.conname
  FROM copies JOIN pg_constraint c ON c.conparentid = copies.oid AND c.confrelid = referenced
)
SELECT origin, relation, name FROM copies WHERE oid <> origin
