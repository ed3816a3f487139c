//! Keeping out of the publisher's lock queues. Only an exclusive lock shuts out a reader, whether it is held or awaited.

use std::collections::HashMap;

use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use walrace_event::{TableId, TableName};
use walrace_postgres::Connection;

use crate::Error;
use crate::error::with_timeout;

/// Tables that are locked are avoided, so this is for a lock that is taken just after `exclusive` has looked.
pub(crate) const SHORT_LOCK_TIMEOUT: &str = "SET LOCAL lock_timeout = '100ms'";

/// For as long as a table is locked. A capture that is frozen or cut off cannot give way, so the server ends its connection.
pub(crate) const SHORT_IDLE_TIMEOUT: &str = "SET LOCAL idle_in_transaction_session_timeout = '5s'";

/// The tables that cannot be read now, each with words for the lock on it or on one of its indexes.
pub(crate) async fn exclusive(client: &Connection) -> Result<HashMap<TableId, String>, Error> {
    const SQL: &str = "
        SELECT DISTINCT ON (c.oid) c.oid, n.nspname, c.relname, l.pid, l.granted
        FROM pg_locks l
        JOIN pg_class c ON c.oid = coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = l.relation), l.relation)
        JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE l.locktype = 'relation' AND l.mode = 'AccessExclusiveLock'
          AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
        ORDER BY c.oid, NOT l.granted";
    let mut locks = HashMap::new();
    for row in with_timeout(client.query_typed(SQL, &[])).await? {
        let table = TableName { id: row.get(0), schema: row.get(1), name: row.get(2) };
        let holder =
            row.get::<_, Option<i32>>(3).map_or("a prepared transaction".to_owned(), |pid| format!("pid {pid}"));
        let how = if row.get(4) { "holds" } else { "is waiting for" };
        locks.insert(table.id, format!("an exclusive lock on {table}, which {holder} on the publisher {how}"));
    }
    Ok(locks)
}

/// Whether the transaction, which has not ended, shows the signs of giving the table an ancestor or of replacing a column.
pub(crate) async fn may_be_reshaping(client: &Connection, xid: u32, table: TableId) -> Result<bool, Error> {
    const SQL: &str = "
        SELECT (bool_or(held.mode = 'AccessExclusiveLock') AND bool_or(held.mode = 'ShareUpdateExclusiveLock' AND held.relation <> $2)
                OR bool_or(held.mode = 'AccessExclusiveLock' AND held.relation = $2) AND EXISTS (
                    SELECT FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
                    WHERE c.oid = $2 AND age(c.xmax) <= age($1::text::xid) AND age(a.xmax) <= age($1::text::xid))) IS TRUE
        FROM pg_locks own JOIN pg_locks held USING (virtualtransaction)
        WHERE own.transactionid::text = $1::text AND own.mode = 'ExclusiveLock' AND held.locktype = 'relation'";
    Ok(client.query_typed_one(SQL, &[(&xid, Type::OID), (&table, Type::OID)]).await?.get(0))
}

/// The locks on tables that keep a publication from taking them in or letting them go, in words.
pub(crate) async fn against_ddl(client: &Connection) -> Result<Option<String>, Error> {
    const SQL: &str = "
        SELECT string_agg(DISTINCT format('the lock of %s on %s', coalesce('pid ' || l.pid, 'a prepared transaction'),
                                          l.relation::regclass), ' or ')
        FROM pg_locks l JOIN pg_class c ON c.oid = l.relation AND c.relkind IN ('r', 'p')
        WHERE l.granted AND l.mode NOT IN ('AccessShareLock', 'RowShareLock', 'RowExclusiveLock')
          AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())";
    Ok(client.query_typed_one(SQL, &[]).await?.get(0))
}

/// Does `work` in a transaction that gives up on a lock almost at once, and must not be idle for long.
pub(crate) async fn with_lock_timeout<T>(
    client: &Connection,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    in_transaction(client, SHORT_IDLE_TIMEOUT, work).await
}

/// The same for work that may take long between its queries. It sets [`SHORT_IDLE_TIMEOUT`] itself while it locks tables.
pub(crate) async fn at_leisure<T>(
    client: &Connection,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    in_transaction(client, "", work).await
}

async fn in_transaction<T>(
    client: &Connection,
    settings: &str,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let begin = format!("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; {SHORT_LOCK_TIMEOUT}; {settings}");
    with_timeout(client.batch_execute(&begin)).await?;
    let done = work.await;
    with_timeout(client.batch_execute("ROLLBACK")).await?;
    done
}

pub(crate) fn is_lock_failure(error: &Error) -> bool {
    error.sql_state().is_some_and(|code| [SqlState::LOCK_NOT_AVAILABLE, SqlState::T_R_DEADLOCK_DETECTED].contains(code))
}
