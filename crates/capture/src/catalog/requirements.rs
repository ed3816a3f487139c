//! What capture needs of the publisher before it touches a slot.

use walrace_event::Operations;
use walrace_postgres::Connection;

use super::Publication;
use crate::Error;

pub(crate) async fn check_requirements(client: &Connection, publication: &str) -> Result<(), Error> {
    match unmet_requirements(client).await?.into_iter().next() {
        Some(fault) => Err(fault),
        None => operations(client, publication).await.map(drop),
    }
}

pub(crate) async fn unmet_requirements(client: &Connection) -> Result<Vec<Error>, Error> {
    const SQL: &str = "SELECT current_setting('wal_level'), current_setting('server_encoding'), pg_is_in_recovery()";
    let row = client.query_one(SQL, &[]).await?;
    let (wal_level, encoding, standby): (&str, &str, bool) = (row.get(0), row.get(1), row.get(2));
    let faults = [
        (
            wal_level != "logical",
            format!("the publisher has wal_level = {wal_level}"),
            "ALTER SYSTEM SET wal_level = logical; then restart the server",
        ),
        (
            encoding == "SQL_ASCII",
            "the publisher's database has the encoding SQL_ASCII, so its text cannot be read with certainty".to_owned(),
            "move the data to a database with its real encoding",
        ),
        (
            standby,
            "the publisher is a standby".to_owned(),
            "name the primary in the URL, or list every host and add target_session_attrs=primary",
        ),
    ];
    Ok(faults.into_iter().filter(|fault| fault.0).map(|(_, problem, remedy)| Error::setup(problem, remedy)).collect())
}

pub(crate) async fn operations(client: &Connection, publication: &str) -> Result<Operations, Error> {
    Ok(Publication::read(client, publication).await?.operations)
}
