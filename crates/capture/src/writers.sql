-- The open transactions that may yet change the rows of the published tables $1, or of their partitions.
-- A NULL id stands for a relation that one of them is creating, which may turn out to be a published table.
WITH held AS (
    SELECT l.relation, l.mode, c.relkind, coalesce('pid ' || l.pid, 'a prepared transaction') AS holder
    FROM pg_locks l LEFT JOIN pg_class c ON c.oid = l.relation
    WHERE l.locktype = 'relation' AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
)
SELECT relation AS id, holder FROM held WHERE mode IN ('RowExclusiveLock', 'AccessExclusiveLock') AND relation = ANY ($1)
UNION ALL
SELECT relid::oid, holder FROM held, pg_partition_ancestors(relation)
WHERE relkind = 'p' AND mode = 'ShareUpdateExclusiveLock' AND relid::oid = ANY ($1)
UNION ALL
SELECT NULL, holder FROM held WHERE relkind IS NULL AND mode = 'AccessExclusiveLock'
ORDER BY id LIMIT 1
