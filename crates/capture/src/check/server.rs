//! The publisher's settings, and the role's rights.

use tokio_postgres::error::SqlState;
use walrace_postgres::{Connection, Server, replication};

use super::Findings;
use crate::{Capture, Error, standbys};

/// Each publication takes one slot and one WAL sender for good, and another of each while a snapshot is taken.
pub(super) async fn capacity(client: &Connection, captures: &[Capture], findings: &mut Findings) -> Result<(), Error> {
    // Temporary slots come and go, and may be those of our own snapshots.
    const SQL: &str = "
        WITH passing AS (SELECT slot_name, active_pid FROM pg_replication_slots WHERE temporary OR slot_name = ANY ($1))
        SELECT 'max_replication_slots', 'replication slots', current_setting('max_replication_slots')::int8, count(*)
        FROM pg_replication_slots s WHERE NOT EXISTS (SELECT FROM passing p WHERE p.slot_name = s.slot_name)
        UNION ALL
        SELECT 'max_wal_senders', 'WAL senders', current_setting('max_wal_senders')::int8, count(*)
        FROM pg_stat_replication r WHERE NOT EXISTS (SELECT FROM passing p WHERE p.active_pid = r.pid)";
    let ours: Vec<_> = captures.iter().map(|capture| capture.distribution.slot()).collect();
    let needed = i64::try_from(2 * ours.len()).unwrap_or(i64::MAX);
    for row in client.query(SQL, &[&ours]).await? {
        let (setting, things, most, taken): (&str, &str, i64, i64) = (row.get(0), row.get(1), row.get(2), row.get(3));
        if most - taken < needed {
            findings.errors.push(Error::setup(
                format!(
                    "{setting} is {most} and others use {taken}, but capture needs {needed} {things}: \
                     one for each publication, and one more while it is copied"
                ),
                format!("ALTER SYSTEM SET {setting} = {}; then restart the server", taken.saturating_add(needed)),
            ));
        }
    }
    Ok(())
}

pub(super) async fn rights(client: &Connection, publisher: &Server, findings: &mut Findings) -> Result<(), Error> {
    const SQL: &str = "
        SELECT quote_ident(rolname), rolsuper OR rolreplication, to_regrole('rds_replication') IS NOT NULL,
               (SELECT min(p.oid::regprocedure::text) FROM pg_proc p
                WHERE proname = 'pg_logical_emit_message' AND proargtypes[2] = 'text'::regtype
                  AND NOT has_function_privilege(p.oid, 'EXECUTE'))
        FROM pg_roles WHERE rolname = current_user";
    let row = client.query_one(SQL, &[]).await?;
    let (role, replicates, on_rds): (&str, bool, bool) = (row.get(0), row.get(1), row.get(2));
    if let Some(function) = row.get::<_, Option<&str>>(3) {
        findings.errors.push(Error::setup(
            format!("the role {role} may not call pg_logical_emit_message, which marks places in the stream"),
            format!("GRANT EXECUTE ON FUNCTION {function} TO {role};"),
        ));
    }
    // Hosted servers grant the right in their own ways, so only a connection proves it.
    let Err(error) = replication::Client::connect(publisher, "walrace check").await else { return Ok(()) };
    let remedy = match (replicates, on_rds) {
        (false, false) => format!("ALTER ROLE {role} REPLICATION;"),
        (false, true) => format!("GRANT rds_replication TO {role};"),
        _ if error.code() == Some(&SqlState::TOO_MANY_CONNECTIONS) => "raise max_wal_senders".to_owned(),
        _ => "connect to the server itself, not to a pooler, and see that pg_hba.conf admits the role".to_owned(),
    };
    findings
        .errors
        .push(Error::setup(format!("the role {role} cannot open a replication connection: {error}"), remedy));
    Ok(())
}

pub(super) async fn wal_limit(client: &Connection, findings: &mut Findings) -> Result<(), Error> {
    if client.query_one("SELECT current_setting('max_slot_wal_keep_size') = '-1'", &[]).await?.get(0) {
        findings.warnings.push(Error::setup(
            "max_slot_wal_keep_size is unlimited: while capture is down, its slot can fill the publisher's disk",
            "ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'; SELECT pg_reload_conf();  -- or what the disk can spare",
        ));
    }
    Ok(())
}

/// Capture confirms nothing ahead of the standbys that it knows of, but it cannot know of them all.
pub(super) async fn synchronous_standbys(client: &Connection, findings: &mut Findings) -> Result<(), Error> {
    const SQL: &str = "SELECT current_setting('synchronous_standby_names'), current_setting('application_name')";
    let row = client.query_one(SQL, &[]).await?;
    let (setting, name): (&str, &str) = (row.get(0), row.get(1));
    // The URL or the environment may give every connection another name.
    let name = if name == super::APPLICATION_NAME { "walrace capture" } else { name };
    standbys::Progress::read(client).await?;
    if standbys::names(setting).any(|standby| standby == "*" || standby.eq_ignore_ascii_case(name)) {
        findings.warnings.push(Error::setup(
            format!(
                "synchronous_standby_names is '{setting}', so capture can count as a synchronous standby: \
                 while it knows of no real one, a commit returns once the log has it"
            ),
            "list the real standbys by name in synchronous_standby_names",
        ));
    }
    Ok(())
}
