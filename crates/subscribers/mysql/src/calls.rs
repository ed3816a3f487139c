//! A mapping's statements.

use mysql_async::Value as Parameter;
use walrace_event::{Code, Column, Problem, Value};
use walrace_plan::Feed;
use walrace_sql::{Argument, base_encoding};
use walrace_transform::{Part, Statement};

use super::convert::{fit, misfit};
use super::kind::Kind;
use super::{DIALECT, MysqlEngine, error, layout};

impl MysqlEngine {
    pub(super) async fn call(
        &mut self,
        feed: &Feed,
        statement: &Statement,
        arguments: &[Argument],
    ) -> Result<u64, Problem> {
        let (mut sql, mut values, mut arguments) = (String::new(), Vec::new(), arguments.iter());
        for part in &statement.parts {
            if let Part::Sql(text) = part {
                sql += text;
            } else if let Some(argument) = arguments.next() {
                let (placeholder, value) = bind(feed, argument)?;
                sql += &placeholder;
                values.push(value);
            }
        }
        if let Some(transaction) = &mut self.transaction {
            transaction.ran_users_code = true;
        }
        let count = self.writer.execute(&sql, values).await?;
        if self.writer.has_warnings() {
            self.refuse_truncation().await?;
        }
        Ok(count)
    }

    /// Where a statement puts its values is not known here, so the server's notes are all there is to go by.
    async fn refuse_truncation(&mut self) -> Result<(), Problem> {
        let warnings: Vec<(String, u16, String)> = self.writer.query("SHOW WARNINGS").await?;
        if warnings.is_empty() && self.writer.first("SELECT @@max_error_count = 0", vec![]).await? == Some(true) {
            return Err(Problem::setup(
                "the statement gave a warning, which may be of a value that was cut, and max_error_count = 0 hides it",
                "on the subscriber, SET PERSIST max_error_count = 1024; and restart apply",
            ));
        }
        for (_, code, message) in warnings {
            if code == error::TRUNCATED {
                return Err(Problem::new(Code::Rejected, format!("{message}; round or cut the value in the mapping")));
            }
        }
        Ok(())
    }
}

fn bind(feed: &Feed, argument: &Argument) -> Result<(String, Parameter), Problem> {
    let value = match argument {
        Argument::Column(at, value) => match feed.table.carried().nth(*at) {
            Some(column) if is_held_as_text(feed, column) => value.to_text().into(),
            Some(column) => return bind_column(column, value),
            None => Parameter::NULL,
        },
        Argument::Text(text) => text.into(),
        Argument::Time(time) => DIALECT.time_text(*time).into(),
        Argument::Names(names) => serde_json::Value::from(names.as_slice()).to_string().into(),
    };
    Ok(("?".to_owned(), value))
}

/// Whether it is of a domain, whose values the target keeps as PostgreSQL's text and not as those of the base type.
fn is_held_as_text(feed: &Feed, column: &Column) -> bool {
    base_encoding(column) != column.encoding
        && feed.target.column(&column.name).is_some_and(|theirs| Kind::of(&theirs.type_name).is_collated())
}

/// In the form that a created column would hold.
fn bind_column(column: &Column, value: &Value) -> Result<(String, Parameter), Problem> {
    let (mut declared, mut placeholder) = (layout::unbounded_type(column), "?".to_owned());
    // As text, a decimal would take part in arithmetic as a float.
    if let (Kind::Decimal { .. }, Value::Text(text)) = (Kind::of(&declared), value) {
        declared = format!("decimal(65,{})", text.split_once('.').map_or(0, |(_, fraction)| fraction.len().min(30)));
        placeholder = format!("CAST(? AS {declared})");
    }
    let value = fit(value, column, &Kind::of(&declared)).map_err(|why| misfit(&column.name, &declared, why))?;
    Ok((placeholder, value))
}
