//! What is required of a session once it has logged in.

use super::Session;
use crate::Error;
use crate::server::Target;

const OLDEST_VERSION: u32 = 14;

/// Time-outs come first, so that a short one cannot cancel the rest; they would also end an exported snapshot or a
/// long copy. `row_security = off` makes a policy an error instead of a silent filter. The others fix the text of
/// values, or how it is read back.
///
/// `SET` outranks the settings of the role, the database and `options`, and unlike a startup parameter it leaves
/// them as the defaults that `SET ... TO DEFAULT` returns to.
const PINNED: &str = "\
    SET statement_timeout = 0; \
    SET lock_timeout = 0; \
    SET idle_in_transaction_session_timeout = 0; \
    SET idle_session_timeout = 0; \
    SET row_security = off; \
    SET jit = off; \
    SET search_path = pg_catalog; \
    SET client_encoding = 'UTF8'; \
    SET DateStyle = 'ISO, YMD'; \
    SET IntervalStyle = postgres; \
    SET TimeZone = 'UTC'; \
    SET extra_float_digits = 3; \
    SET bytea_output = hex; \
    SET lc_monetary = 'C'; \
    SET standard_conforming_strings = on; \
    SET quote_all_identifiers = off; \
    SET array_nulls = on; \
    SET xmloption = content";

pub(super) async fn pin(session: &mut impl Session) -> Result<(), Error> {
    let sql = match session.version() {
        version @ ..OLDEST_VERSION => {
            return Err(Error::unusable(format!(
                "the server runs PostgreSQL {version}; Walrace needs {OLDEST_VERSION} or later"
            )));
        }
        17.. => format!("SET transaction_timeout = 0; {PINNED}"),
        _ => PINNED.to_owned(),
    };
    session.query_value(&sql).await.map(drop)
}

pub(super) async fn check_target(session: &mut impl Session, target: Target) -> Result<(), Error> {
    let (condition, problem) = match target {
        Target::Any | Target::PreferStandby => return Ok(()),
        Target::ReadWrite => ("current_setting('transaction_read_only') = 'off'", "read-only"),
        Target::ReadOnly => ("current_setting('transaction_read_only') = 'on'", "not read-only"),
        Target::Primary => ("NOT pg_is_in_recovery()", "a standby"),
        Target::Standby => ("pg_is_in_recovery()", "not a standby"),
    };
    match session.query_value(&format!("SELECT {condition}")).await?.as_deref() {
        Some("t") => Ok(()),
        _ => Err(Error::unavailable(format!("the server is {problem}, which target_session_attrs rules out"))),
    }
}
