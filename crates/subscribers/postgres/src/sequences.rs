//! Advancing sequences.

use walrace_event::{Counter, Problem};
use walrace_postgres::quote_qualified;

use super::PostgresEngine;

/// The sequence named `$1`, and those behind the columns `$3` of the tables `$2`.
const MATCHING: &str = "
    SELECT seqrelid::regclass::text, seqincrement, seqmin, seqmax FROM pg_sequence WHERE seqrelid = ANY (ARRAY(
        SELECT to_regclass($1)::oid
        UNION
        SELECT CASE WHEN d.classid = 'pg_class'::regclass THEN d.objid ELSE d.refobjid END
        FROM unnest($2::text[], $3::text[]) wanted(target, name)
        JOIN pg_attribute a ON a.attrelid = to_regclass(wanted.target) AND a.attname = wanted.name
        LEFT JOIN pg_attrdef e ON (e.adrelid, e.adnum) = (a.attrelid, a.attnum)
        JOIN pg_depend d ON (d.classid, d.objid, d.refclassid) = ('pg_attrdef'::regclass, e.oid, 'pg_class'::regclass)
            OR (d.classid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, a.attrelid, a.attnum)
    ))";

impl PostgresEngine {
    /// Returns a line about each sequence that stands for the counter.
    pub(super) async fn advance_sequences(&self, counter: &Counter) -> Result<Vec<String>, Problem> {
        let (tables, columns): (Vec<_>, Vec<_>) =
            counter.columns.iter().map(|it| (quote_qualified(&it.schema, &it.table), &it.column)).unzip();
        let (name, mut lines) = (quote_qualified(&counter.schema, &counter.name), Vec::new());
        for found in self.client.query(MATCHING, &[&name, &tables, &columns]).await? {
            let (sequence, step, min, max): (&str, i64, i64, i64) =
                (found.get(0), found.get(1), found.get(2), found.get(3));
            // After RESTART the stored value is the next one, and `pg_sequence_last_value` tells nothing.
            let state = self.client.query_one(&format!("SELECT last_value, is_called FROM {sequence}"), &[]).await?;
            let (mut value, called): (i64, bool) = (state.get(0), state.get(1));
            let is_short = if counter.ascending { value < counter.value } else { value > counter.value };
            if is_short || value == counter.value && !called {
                if (step > 0) != counter.ascending || !(min..=max).contains(&counter.value) {
                    return Err(Problem::setup(
                        format!(
                            "the sequence {sequence} cannot go on from {}, where the publisher's stands",
                            counter.value
                        ),
                        "on the subscriber, give it the bounds and the direction that it has on the publisher",
                    ));
                }
                self.client.query("SELECT setval($1::text::regclass, $2)", &[&sequence, &counter.value]).await?;
                value = counter.value;
            }
            lines.push(format!("sequence {sequence} is at {value}"));
        }
        Ok(lines)
    }
}
