//! What on the publisher holds capture up, in words for an operator. No query's text, since it may hold row values.

use tokio_postgres::Client;

/// The writing transactions that a new slot has to wait for, if there are any. They may be in any database.
pub(crate) async fn open_transactions(client: &Client) -> Option<String> {
    const SQL: &str = "
        SELECT format('%s in database %I%s', who, name, ', open for ' || date_trunc('second', now() - began)),
               count(*) OVER ()
        FROM (
            SELECT 'pid ' || pid, datname, xact_start, age(backend_xid) FROM pg_stat_activity WHERE backend_xid IS NOT NULL
            UNION ALL
            SELECT 'prepared as ' || quote_literal(gid), database, prepared, age(transaction) FROM pg_prepared_xacts
        ) AS writer(who, name, began, age)
        WHERE name IS NOT NULL ORDER BY age DESC LIMIT 1";
    let row = client.query_typed_opt(SQL, &[]).await.ok()??;
    let others = match row.get::<_, i64>(1) {
        1 => String::new(),
        count => format!(", and {} more", count - 1),
    };
    Some(format!("an open transaction on the publisher ({}){others}", row.get::<_, &str>(0)))
}
