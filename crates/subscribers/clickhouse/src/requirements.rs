//! What the promises need of a server.

use walrace_event::Problem;

use crate::cell::Dates;
use crate::server::Server;
use crate::sql::{literal, quote};

const OLDEST: (u32, u32) = (25, 8);
const WITH_ALL_DATES: (u32, u32) = (26, 7);

/// Refuses a set-up in which a reader could see a commit before its rows. Returns the dates that the server can hold.
pub(crate) async fn check(server: &Server) -> Result<Dates, Problem> {
    let database = &server.address.database;
    let sql = format!(
        "SELECT version(), (SELECT any(engine) FROM system.databases WHERE name = {}), \
         (SELECT countIf(value = '1') > 0 FROM system.settings WHERE name = 'cloud_mode')",
        literal(database)
    );
    let (version, engine, cloud): (String, String, u8) = server.rows(&sql).await?.pop().unwrap_or_default();
    judge(&version, database, &engine, cloud != 0)
}

/// Tries what only a holder of the lease does, as far as that changes nothing.
pub(crate) async fn obstacles(server: &Server) -> Result<Vec<Problem>, Problem> {
    let rights = "SELECT, INSERT, ALTER TABLE, CREATE TABLE, CREATE VIEW, DROP TABLE, DROP VIEW, TRUNCATE";
    let database = quote(&server.address.database);
    let mut problems = Vec::new();
    for (rights, on) in
        [(rights, &*format!("{database}.*")), ("SELECT", "system.parts"), ("SELECT", "system.processes")]
    {
        if server.value::<u8>(&format!("CHECK GRANT {rights} ON {on}")).await? == 0 {
            let user = quote(&server.address.user);
            problems.push(Problem::setup(
                format!("the user lacks a right on {on}"),
                format!("on the subscriber, GRANT {rights} ON {on} TO {user};"),
            ));
        }
    }
    Ok(problems)
}

fn judge(version: &str, database: &str, engine: &str, is_cloud: bool) -> Result<Dates, Problem> {
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    let number = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    let one_server = "use a database with the Atomic engine, on one server of your own";
    match engine {
        _ if number < OLDEST => Err(Problem::setup(
            format!("the subscriber is ClickHouse {version}"),
            format!("use ClickHouse {}.{} or later", OLDEST.0, OLDEST.1),
        )),
        _ if is_cloud => Err(Problem::setup(
            "the subscriber is ClickHouse Cloud, where a replica may see a commit before it sees the commit's rows",
            one_server,
        )),
        "" => Err(Problem::setup(format!("the subscriber has no database {database:?}"), "create it")),
        "Atomic" if number < WITH_ALL_DATES => Ok(Dates::Narrow),
        "Atomic" => Ok(Dates::Wide),
        _ => Err(Problem::setup(
            format!("the database {database:?} has the {engine} engine, in which transactions would not show whole"),
            one_server,
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_modern_server_will_do() {
        let verdict = |version, engine, is_cloud| judge(version, "db", engine, is_cloud).map_err(|it| it.cause.clone());
        assert_eq!(verdict("26.11.1.1", "Atomic", false), Ok(Dates::Wide));
        assert_eq!(verdict("25.8.3.66", "Atomic", false), Ok(Dates::Narrow));
        assert!(verdict("25.3.1", "Atomic", false).unwrap_err().contains("25.3.1"));
        assert!(verdict("26.11.1", "Replicated", false).unwrap_err().contains("Replicated engine"));
        assert!(verdict("26.11.1", "Shared", true).unwrap_err().contains("Cloud"));
    }
}
