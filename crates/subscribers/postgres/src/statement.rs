//! The SQL that writes edits. The target is `t`, and the edits are `s`. No I/O.

use walrace_event::Value;
use walrace_plan::{Edit, Feed, Found, TargetColumn};
use walrace_postgres::quote_ident;
use walrace_sql::{MOVED, has_own_columns, list};

use super::input::{Input, place_of};
use super::{DIALECT, column_list};

pub(super) struct Statement<'a> {
    feed: &'a Feed,
    edits: &'a [Edit],
    pub(super) input: Input,
    /// What pairs each edit with its row.
    condition: String,
    /// The columns whose old values are in the input, and are their new values too.
    kept: Vec<(usize, String)>,
    /// The input's column that has, for each edit, a letter for each value: `u` if it is unchanged. A flag of its own for
    /// each would be too many columns for a wide table.
    unchanged: Option<String>,
}

/// A row's table and place in it, as text, or NULL.
pub(super) type Address = [Value; 2];

impl<'a> Statement<'a> {
    pub(super) fn new(feed: &'a Feed, edits: &'a [Edit], input: Input) -> Self {
        Self { feed, edits, input, condition: String::new(), kept: Vec::new(), unchanged: None }
    }

    pub(super) fn of_set(feed: &'a Feed, edits: &'a [Edit]) -> Self {
        Self::new(feed, edits, Input::of_rows(edits.len()))
    }

    /// Finds rows by the feed's key.
    pub(super) fn by_key(&mut self) {
        let (feed, edits) = (self.feed, self.edits);
        let mut conditions = Vec::new();
        for (at, equals) in feed.key().iter().flat_map(|key| &key.columns) {
            let (column, old) =
                (feed.column(*at), self.input.add_for(feed, *at, edits.iter().map(|edit| &edit.old[*at])));
            conditions.push(same_key(column, equals, &parse(&old, column, &column.bare_type)));
            if edits.iter().all(|edit| edit.new.get(*at) == Some(&edit.old[*at])) {
                self.kept.push((*at, old));
            }
        }
        self.condition = conditions.join(" AND ");
    }

    /// Call after `by_key`. Bounds the search, if the keys are whole numbers that nearly fill their range. One walk along the
    /// index then finds them all.
    pub(super) fn within_range(&mut self) -> bool {
        let Some([(at, _)]) = self.feed.key().map(|key| &key.columns[..]) else { return false };
        let (column, mut range) = (self.feed.column(*at), (i64::MAX, i64::MIN));
        for edit in self.edits {
            let Value::Long(key) = edit.old[*at] else { return false };
            range = (range.0.min(key), range.1.max(key));
        }
        let is_dense = range.0.abs_diff(range.1) < 2 * self.edits.len() as u64;
        let is_bounded = is_dense && ["smallint", "integer", "bigint"].contains(&&*column.base_type);
        if is_bounded {
            let name = quote_ident(&column.name);
            self.condition += &format!(" AND t.{name} BETWEEN '{}'::int8 AND '{}'::int8", range.0, range.1);
        }
        is_bounded
    }

    /// Finds rows where `locate` found them. A ctid alone repeats across partitions.
    pub(super) fn by_address(&mut self, addresses: &[Address]) {
        let [table, place] = [0, 1].map(|part| self.input.add(addresses.iter().map(|address| &address[part])));
        self.condition = format!("t.ctid = {place}::tid AND t.tableoid = {table}::oid");
    }

    pub(super) fn insert(&mut self, table: &str) -> String {
        let values: Vec<_> = self.feed.written.iter().map(|&at| self.new_value(at, false)).collect();
        let columns = column_list(&DIALECT.names(self.feed, &self.feed.written));
        format!(
            "INSERT INTO {table}{columns} OVERRIDING SYSTEM VALUE SELECT {} FROM {}",
            values.join(", "),
            self.input.relation()
        )
    }

    pub(super) fn delete(&mut self, scope: &str) -> String {
        format!("DELETE FROM {scope} t USING {} WHERE {}", self.input.relation(), self.condition)
    }

    /// `sets_fixed` is for a side table, where every column can be set.
    pub(super) fn update(&mut self, scope: &str, sets_fixed: bool) -> String {
        let feed = self.feed;
        let settable: Vec<_> =
            feed.written.iter().copied().filter(|&at| sets_fixed || !feed.column(at).fixed).collect();
        let mut changed: Vec<_> =
            settable.iter().copied().filter(|at| self.kept.iter().all(|kept| kept.0 != *at)).collect();
        if changed.is_empty() {
            changed.extend(settable.first());
        }
        let set = |at: usize| format!("{} = {}", quote_ident(&feed.column(at).name), self.new_value(at, false));
        let assignments: Vec<_> = changed.into_iter().map(set).collect();
        let (input, condition) = (self.input.relation(), &self.condition);
        match assignments.is_empty() {
            true => format!("SELECT FROM {scope} t JOIN {input} ON {condition}"),
            false => format!("UPDATE {scope} t SET {} FROM {input} WHERE {condition}", assignments.join(", ")),
        }
    }

    /// Each new row is built on the deleted one, which has the unchanged values and the subscriber's own columns.
    pub(super) fn delete_and_insert(&mut self, scope: &str, into: &str, parks: bool) -> String {
        let feed = self.feed;
        let values: Vec<_> = feed.written.iter().map(|&at| self.new_value(at, false)).collect();
        let (written, mut columns) = (DIALECT.names(feed, &feed.written), DIALECT.stored_columns(feed));
        let value = |name: &String| {
            written.iter().position(|it| it == name).map_or(format!("t.{name}"), |at| values[at].clone())
        };
        let mut returned: Vec<_> = columns.iter().map(value).collect();
        if parks && has_own_columns(feed) {
            columns.push(quote_ident(MOVED));
            returned.push("true".to_owned());
        }
        let (aliases, n) = (list(0..returned.len(), |at| format!("v{at}")), self.input.add_places());
        // The sort makes every delete happen before the first insert.
        format!(
            "WITH gone(n, {aliases}) AS (DELETE FROM {scope} t USING {} WHERE {} RETURNING {n}, {}) \
             INSERT INTO {into} ({}) OVERRIDING SYSTEM VALUE SELECT {aliases} FROM gone ORDER BY n",
            self.input.relation(),
            self.condition,
            returned.join(", "),
            columns.join(", "),
        )
    }

    /// Selects its place, and whether the row is missing, for each edit whose row is missing or would change a guarded column.
    pub(super) fn probe(&mut self, scope: &str) -> String {
        let feed = self.feed;
        let compared = feed.guarded.iter().filter(|_| self.edits.iter().all(|edit| !edit.new.is_empty()));
        let compared: Vec<usize> = compared.copied().collect();
        let ours: Vec<_> = compared.iter().map(|&at| self.new_value(at, true)).collect();
        let differs = format!("{} <> {}", as_text(&DIALECT.names_in("t", feed, &compared)), as_text(&ours));
        let n = self.input.add_places();
        let (input, condition) = (self.input.relation(), &self.condition);
        format!(
            "SELECT {n}, t.ctid IS NULL FROM {input} LEFT JOIN {scope} t ON {condition} WHERE t.ctid IS NULL OR {differs}"
        )
    }

    /// An explicit cast to a type with a length cuts a value short where an assignment fails, so the length is left to
    /// the assignment. Only a value that is to be compared gets it `in_full`.
    fn new_value(&mut self, at: usize, in_full: bool) -> String {
        let column = self.feed.column(at);
        let cast = if in_full { &column.type_name } else { &column.bare_type };
        if let Some((_, old)) = self.kept.iter().find(|kept| kept.0 == at) {
            return parse(old, column, cast);
        }
        let edits = self.edits;
        let value = parse(&self.input.add_for(self.feed, at, edits.iter().map(|edit| &edit.new[at])), column, cast);
        if edits.iter().all(|edit| edit.new[at] != Value::Unchanged) {
            return value;
        }
        let letters = self.unchanged.get_or_insert_with(|| {
            let letter = |value: &Value| if *value == Value::Unchanged { 'u' } else { '-' };
            let letters = |edit: &Edit| Value::Text(edit.new.iter().map(letter).collect::<String>().into());
            self.input.add(edits.iter().map(letters).collect::<Vec<_>>().iter())
        });
        // The cast is inside the CASE, since a domain may refuse the NULL that stands for an unchanged value.
        let name = quote_ident(&column.name);
        format!("CASE pg_catalog.substr({letters}, {}, 1) WHEN 'u' THEN t.{name} ELSE {value} END", at + 1)
    }
}

/// Reads the answer to a probe.
pub(super) fn findings(edits: usize, rows: &[tokio_postgres::Row]) -> Vec<Found> {
    let mut found = vec![Found::Still; edits];
    for row in rows {
        found[place_of(row)] = if row.get(1) { Found::Missing } else { Found::Moving };
    }
    found
}

/// Reads text as a type of the column's. The cast to `regclass` takes only names, where its output may be a number.
pub(super) fn parse(text: &str, column: &TargetColumn, type_name: &str) -> String {
    match column.base_type.as_str() {
        "regclass" => format!("pg_catalog.regclassin({text}::pg_catalog.cstring)::{type_name}"),
        _ => format!("{text}::{type_name}"),
    }
}

/// Compares the column of `t` with `value` as an index does. `how` is that index's collation, if it has its own, and
/// its operator. The operators of enums do not take a domain.
pub(super) fn same_key(column: &TargetColumn, how: &str, value: &str) -> String {
    let is_domain = column.base_type != column.type_name && column.base_type.contains('.');
    let base = if is_domain { format!("::{}", column.base_type) } else { String::new() };
    format!("t.{}{base} {how} {value}{base}", quote_ident(&column.name))
}

/// The part of an index's `how` that gives its collation.
pub(super) fn collation(how: &str) -> &str {
    how.rsplit_once(" OPERATOR(").map_or("", |(collation, _)| collation)
}

/// Equal exactly when the values are the same, NULLs included.
pub(super) fn as_text(values: &[String]) -> String {
    format!("(ROW({})::text COLLATE \"C\")", values.join(", "))
}
