-- The published tables $1, or their parents, that an open transaction writes to or attaches a partition to.
-- A NULL stands for a table that such a transaction is creating, which may turn out to be published.
WITH held AS (
    SELECT l.relation, l.mode, c.relkind FROM pg_locks l LEFT JOIN pg_class c ON c.oid = l.relation
    WHERE l.locktype = 'relation' AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
)
SELECT relation FROM held WHERE mode = 'RowExclusiveLock' AND relation = ANY ($1)
UNION SELECT relid::oid FROM held, pg_partition_ancestors(relation)
      WHERE relkind = 'p' AND mode = 'ShareUpdateExclusiveLock' AND relid::oid = ANY ($1)
UNION SELECT NULL FROM held WHERE relkind IS NULL AND mode = 'AccessExclusiveLock'
ORDER BY 1
