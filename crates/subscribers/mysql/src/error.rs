//! The server's errors: what each means for a subscription, and its message without any row's values.

use mysql_async::{DriverError, Error as MysqlError, ServerError};
use walrace_event::{Code, Problem};
use walrace_sql::BOOKKEEPING;

pub(super) const LOCK_TIMEOUT: u16 = 1205;
pub(super) const LACKS_GLOBAL_RIGHT: u16 = 1227;
pub(super) const TRUNCATED: u16 = 1265;
const ROW_TOO_LARGE: u16 = 1118;
const NO_SUCH_TABLE: u16 = 1146;
const WOULD_END_TRANSACTION: u16 = 1399;
const DUPLICATES: [u16; 4] = [1022, 1062, 1169, 1586];
const FAILED_CHECKS: [u16; 2] = [3819, 4025];
const WRONG_VALUES: [u16; 3] = [1292, 1366, 1367];
/// Too many connections, a full disk or lock table, a read-only server, a killed or timed-out statement, a table that
/// changed under a statement, a database that is being restored, and an XA transaction that the server rolled back.
const TRANSIENT: [u16; 23] = [
    1021, 1040, 1049, 1053, 1114, 1203, 1205, 1206, 1213, 1226, 1290, 1317, 1402, 1412, 1461, 1613, 1614, 1615, 1836,
    1927, 1969, 3058, 4031,
];
/// These quote only names.
const WITHOUT_VALUES: [u16; 10] = [1005, 1048, 1136, 1264, TRUNCATED, 1364, 1406, 1442, 3819, 4025];
/// The user's own SIGNAL, whose words may be made of the row.
const SIGNALLED: u16 = 1644;

/// The driver's error is not kept as the source, since it may quote a row.
pub(super) fn problem(error: MysqlError) -> Problem {
    let code = match &error {
        MysqlError::Server(error) => classify(error),
        MysqlError::Io(_) | MysqlError::Driver(DriverError::ConnectionClosed | DriverError::PacketOutOfOrder) => {
            Code::Unavailable
        }
        _ => Code::Rejected,
    };
    Problem::new(code, message(&error))
}

pub(super) fn code(error: &MysqlError) -> Option<u16> {
    if let MysqlError::Server(error) = error { Some(error.code) } else { None }
}

pub(super) fn is_denial(error: &MysqlError) -> bool {
    matches!(code(error), Some(1044 | 1142 | 1143))
}

/// Whether DDL failed on the rows that the table has.
pub(super) fn is_about_rows(error: &MysqlError) -> bool {
    matches!(error, MysqlError::Server(ServerError { code, state, .. })
        if state.starts_with("22") || state.starts_with("23") || [TRUNCATED, 1366].contains(code))
}

pub(super) fn message(error: &MysqlError) -> String {
    match error {
        MysqlError::Server(error) => format!("{} (error {})", without_values(error), error.code),
        MysqlError::Io(error) => error.to_string(),
        MysqlError::Driver(
            DriverError::FromValue { .. } | DriverError::FromRow { .. } | DriverError::UnexpectedPacket { .. },
        ) => "the server's answer has an unexpected form".to_owned(),
        other => other.to_string(),
    }
}

fn classify(error: &ServerError) -> Code {
    match error.code {
        code if TRANSIENT.contains(&code) || error.state.starts_with("08") => Code::Unavailable,
        // A restore drops and creates them. The next session reads what it has left.
        NO_SUCH_TABLE if BOOKKEEPING.iter().any(|table| error.message.contains(&format!(".{table}'"))) => {
            Code::Unavailable
        }
        code if DUPLICATES.contains(&code) => Code::Collision,
        // An ambiguous column has the state of a broken constraint.
        1052 => Code::Rejected,
        code if FAILED_CHECKS.contains(&code) || error.state.starts_with("23") => Code::Conflict,
        _ => Code::Rejected,
    }
}

/// A value may have quotes of its own, so all from the first quote on goes, unless the message is of a known form.
fn without_values(ServerError { code, message, state }: &ServerError) -> String {
    if *code == WOULD_END_TRANSACTION {
        return "it would end the transaction, as COMMIT, ROLLBACK and DDL do".to_owned();
    }
    // The server's own advice is to use the types and the row format that Walrace has chosen already.
    if *code == ROW_TOO_LARGE {
        return "the row is too large for an InnoDB page, even with its long values stored apart; a mapping can drop \
                columns, or share them out between two targets"
            .to_owned();
    }
    if *code == SIGNALLED {
        return format!("a trigger or procedure signalled SQLSTATE {state}");
    }
    let is_about_names = ["42", "28", "3D", "08"].iter().any(|class| state.starts_with(class));
    let Some(start) = message.find(['\'', '"']).filter(|_| !is_about_names && !WITHOUT_VALUES.contains(code)) else {
        return message.clone();
    };
    let (head, quoted) = message.split_at(start);
    let tail = match code {
        code if DUPLICATES.contains(code) => quoted.rfind("' for key "),
        code if WRONG_VALUES.contains(code) && head.starts_with("Incorrect") => quoted.rfind("' for column "),
        _ => None,
    };
    format!("{head}…{}", tail.map_or("", |at| &quoted[at + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_lose_their_values() {
        for (code, state, message, expected) in [
            (1062, "23000", "Duplicate entry 'a' for key 'b' for key 'u'", "Duplicate entry … for key 'u'"),
            (1366, "22007", "Incorrect string value: 'x' for column `v`", "Incorrect string value: … for column `v`"),
            (1292, "22007", "Truncated incorrect value: 'a' for column b'", "Truncated incorrect value: …"),
            (1644, "45000", "bad card 4111", "a trigger or procedure signalled SQLSTATE 45000"),
            (1054, "42S22", "Unknown column 'v'", "Unknown column 'v'"),
        ] {
            assert_eq!(without_values(&ServerError { code, state: state.into(), message: message.into() }), expected);
        }
    }
}
