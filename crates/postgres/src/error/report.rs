//! What is kept of a server's error or notice: nothing that quotes a row.

use std::fmt;

use postgres_protocol::message::backend::ErrorFields;
use tokio_postgres::error::{DbError, SqlState};
use tokio_postgres::fallible_iterator::FallibleIterator;

#[derive(Debug)]
pub(crate) struct Report {
    pub(super) code: SqlState,
    pub(super) column: Option<String>,
    message: String,
    warning: bool,
}

impl Report {
    pub(super) fn new(code: SqlState, message: &str) -> Self {
        let message = match code.code().get(..2) {
            Some("22") => without_value(message),
            // RAISE and ASSERT, whose words may be made of the row.
            Some("P0") => "a trigger or procedure raised an exception, whose words are in the server's log".to_owned(),
            _ => message.to_owned(),
        };
        Self { code, message: message.replace(char::is_control, " "), column: None, warning: false }
    }

    /// Keeps whatever precedes a malformed field: part of the server's error is more useful than a parse error.
    pub(crate) fn parse(mut fields: ErrorFields<'_>) -> Self {
        let mut found = Vec::new();
        while let Ok(Some(field)) = fields.next() {
            found.push((field.type_(), String::from_utf8_lossy(field.value_bytes()).into_owned()));
        }
        let field = |wanted| found.iter().find(|(tag, _)| *tag == wanted).map(|(_, value)| value.as_str());
        let code = field(b'C').map_or(SqlState::INTERNAL_ERROR, SqlState::from_code);
        Self {
            column: field(b'c').or_else(|| copy_column(field(b'W')?)).map(str::to_owned),
            warning: field(b'V') == Some("WARNING"),
            ..Self::new(code, field(b'M').unwrap_or("the server reported an error"))
        }
    }

    pub(crate) fn log_as_notice(&self) {
        if self.warning {
            tracing::warn!("PostgreSQL warns: {self}");
        } else {
            tracing::debug!("PostgreSQL notes: {self}");
        }
    }

    pub(super) fn is_transient(&self) -> bool {
        match self.code.code() {
            "08P01" => false,
            "55P03" | "55006" | "25006" | "25P03" => true,
            code => matches!(code.get(..2), Some("08" | "40" | "53" | "57" | "58")),
        }
    }

    pub(super) fn connect_remedy(&self) -> Option<&'static str> {
        Some(match self.code.code() {
            "28P01" => "check the user name and the password",
            "28000" if self.message.contains("pg_hba.conf") => {
                "allow this host, user and database in pg_hba.conf and reload the server, or change sslmode"
            }
            "28000" if self.message.contains("certificate") => "check sslcert and sslkey",
            "28000" => "check that the role exists and may log in, and its method in pg_hba.conf",
            "3D000" => "check the database name",
            "42501" => "the role needs CONNECT on the database, and REPLICATION to stream from it",
            "53300" => "close other connections, or raise the limit",
            _ => return None,
        })
    }
}

impl From<&DbError> for Report {
    fn from(error: &DbError) -> Self {
        Self {
            column: error.column().or_else(|| copy_column(error.where_()?)).map(str::to_owned),
            ..Self::new(error.code().clone(), error.message())
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (SQLSTATE {})", self.message, self.code.code())
    }
}

/// The server does not escape quotes inside a value, so everything from the first to the last goes. Translations
/// have their own quotation marks, and a few messages put the value after a colon with none.
fn without_value(message: &str) -> String {
    const QUOTES: [char; 8] = ['"', '«', '»', '„', '“', '”', '「', '」'];
    match (message.split_once(QUOTES), message.split_once(": ")) {
        (Some((before, rest)), _) => {
            format!("{before}\"...\"{}", rest.rsplit_once(QUOTES).map_or("", |(_, after)| after))
        }
        (None, Some((before, _))) => format!("{before}: ..."),
        (None, None) => message.to_owned(),
    }
}

/// Reads `COPY table, line 1, column name: "value"`, from the left so that a value cannot pose as a column.
fn copy_column(context: &str) -> Option<&str> {
    let line = context.lines().find(|line| line.starts_with("COPY "))?;
    let (_, rest) = line.split_once(", line ")?;
    let rest = rest.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix(", column ")?;
    rest.split(": ").next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exceptions_lose_their_values() {
        for (message, expected) in [
            ("invalid input syntax for type integer: \"a\"b\nc\"", "invalid input syntax for type integer: \"...\""),
            ("value \"70000\" is out of range for type smallint", "value \"...\" is out of range for type smallint"),
            ("ungültige Eingabesyntax für Typ integer: »a«", "ungültige Eingabesyntax für Typ integer: \"...\""),
            ("date out of range: 1-02-03", "date out of range: ..."),
            ("value too long for type character(2)", "value too long for type character(2)"),
        ] {
            assert_eq!(Report::new(SqlState::INVALID_TEXT_REPRESENTATION, message).message, expected);
        }
        assert!(!Report::new(SqlState::RAISE_EXCEPTION, "bad card 4111").message.contains("4111"));
        assert_eq!(Report::new(SqlState::UNDEFINED_TABLE, "no \"t\"").message, "no \"t\"");
    }

    #[test]
    fn the_column_comes_from_the_copy_context() {
        assert_eq!(copy_column("JSON data, line 1: x\nCOPY t, line 12, column a b: \"x: y\""), Some("a b"));
        assert_eq!(copy_column("COPY t, line 1: \"x, line 2, column secret: y\""), None);
    }

    #[test]
    fn transient_codes_are_told_from_lasting_ones() {
        let transient = |code| Report::new(SqlState::from_code(code), "").is_transient();
        assert!(["08006", "40P01", "53100", "57P01", "58030", "55P03", "55006", "25006"].into_iter().all(transient));
        assert!(!["08P01", "23505", "55000", "28P01", "", "é"].into_iter().any(transient));
    }
}
