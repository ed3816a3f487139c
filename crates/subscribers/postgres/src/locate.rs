//! Finding the rows of a table that has no key. It is a multiset: edits with equal old rows each get a row of their own.
//!
//! Without an index that takes a pass over the table. A transaction that needs one pass after another gets a directory
//! instead: a temporary table of each row's hash and place. Whatever it points to is compared all the same, and a row that
//! it lacks is sought by a pass, so one that is out of date only costs time.

use std::hash::BuildHasher;

use foldhash::HashMap;
use walrace_event::{Problem, Value};
use walrace_plan::{Edit, Feed, FeedId, Place, Strength};

use super::input::{Input, place_of};
use super::statement::{Address, as_text, parse, same_key};
use super::{DIALECT, PostgresEngine};

/// Fewer edits than this are no sign of a bulk change.
const BULK: usize = 200;
const MOST_CURSORS: usize = 100_000;

/// What the open transaction has done to find each feed's rows.
pub(super) type Searches = HashMap<FeedId, Search>;

#[derive(Default)]
pub(super) struct Search {
    passes: u32,
    /// For the directory, if there is one: by the hash of a row that has twins, the last of its entries that was used up.
    cursors: Option<HashMap<u64, i64>>,
}

/// Edits with equal old rows.
struct Twins {
    edits: Vec<usize>,
    hash: u64,
}

impl PostgresEngine {
    /// `takes` says that the rows are about to be changed.
    pub(super) async fn locate(
        &mut self,
        feed: &Feed,
        place: Place,
        edits: &[Edit],
        takes: bool,
    ) -> Result<Vec<Address>, Problem> {
        let (groups, scope) = (twins(feed, edits), self.scope(feed, place));
        // A bulk change comes in small parts when the log is slow to read.
        let is_bulk = edits.len() >= BULK || self.searches.get(&feed.id).is_some_and(|search| search.passes > 0);
        let has_directory = is_bulk && place == Place::Target && self.has_directory(feed, &scope).await?;
        if has_directory {
            let mut cursors = self.searches.entry(feed.id).or_default().cursors.take().unwrap_or_default();
            let (sql, input) = by_directory(feed, &scope, edits, &groups, &cursors);
            let rows = self.select(feed, &sql, &input).await?;
            if rows.len() == edits.len() {
                for row in rows.iter().filter(|row| takes && groups[place_of(row)].edits.len() > 1) {
                    let cursor = cursors.entry(groups[place_of(row)].hash).or_default();
                    *cursor = row.get::<_, i64>(3).max(*cursor);
                }
                cursors = Some(cursors).filter(|cursors| cursors.len() <= MOST_CURSORS).unwrap_or_default();
                self.searches.entry(feed.id).or_default().cursors = Some(cursors);
                return Ok(addresses(groups, edits.len(), &rows));
            }
        }
        let (sql, input) = by_pass(feed, &scope, edits, &groups);
        Ok(addresses(groups, edits.len(), &self.select(feed, &sql, &input).await?))
    }

    /// Makes one in place of the second pass. If it falls out of date, in place of the fourth, the eighth and so on.
    async fn has_directory(&mut self, feed: &Feed, scope: &str) -> Result<bool, Problem> {
        const MAY: &str = "SELECT has_database_privilege(current_database(), 'TEMPORARY')";
        if feed.index.as_ref().is_some_and(|index| index.strength <= Strength::NearKey)
            || feed.target.name.schema == "pg_temp"
        {
            return Ok(false);
        }
        let search = self.searches.entry(feed.id).or_default();
        if search.cursors.is_some() {
            return Ok(true);
        }
        search.passes += 1;
        if search.passes == 1
            || !search.passes.is_power_of_two()
            || !self.client.query_one(MAY, &[]).await?.get::<_, bool>(0)
        {
            return Ok(false);
        }
        let (name, row) = (directory(feed), as_text(&DIALECT.names_in("t", feed, &compared(feed))));
        self.run(&format!("DROP TABLE IF EXISTS {name}")).await?;
        self.run(&format!(
            "CREATE TEMPORARY TABLE {name} ON COMMIT DROP AS \
             SELECT hashtextextended({row}, 0) AS hash, row_number() OVER () AS entry, tableoid AS part, ctid AS place FROM {scope} t"
        ))
        .await?;
        self.run(&format!("CREATE INDEX ON {name} (hash, entry)")).await.map(|()| true)
    }
}

fn directory(feed: &Feed) -> String {
    format!("pg_temp.walrace_directory_{}", feed.suffix())
}

fn compared(feed: &Feed) -> Vec<usize> {
    feed.identity.iter().copied().filter(|at| feed.written.contains(at)).collect()
}

fn twins(feed: &Feed, edits: &[Edit]) -> Vec<Twins> {
    let (mut group_of, mut groups) = (HashMap::<Vec<&Value>, usize>::default(), Vec::<Twins>::new());
    for (at, edit) in edits.iter().enumerate() {
        let old: Vec<_> = feed.identity.iter().map(|&column| &edit.old[column]).collect();
        let hash = foldhash::quality::FixedState::default().hash_one(&old);
        let group = *group_of.entry(old).or_insert(groups.len());
        groups.resize_with(groups.len().max(group + 1), || Twins { edits: Vec::new(), hash });
        groups[group].edits.push(at);
    }
    groups
}

/// Each row has its group's place, a table and a ctid.
fn addresses(mut groups: Vec<Twins>, edits: usize, rows: &[tokio_postgres::Row]) -> Vec<Address> {
    let mut addresses = vec![[Value::Null, Value::Null]; edits];
    for row in rows {
        if let Some(at) = groups[place_of(row)].edits.pop() {
            addresses[at] = [1, 2].map(|part| Value::Text(row.get::<_, String>(part).into()));
        }
    }
    addresses
}

/// The old row of each group, and the conditions on `t`.
struct Sought {
    input: Input,
    place: String,
    wanted: String,
    /// Rows are compared as text, because some types have no equality and others a loose one.
    text: String,
    equal: String,
    by_index: Vec<String>,
}

fn sought(feed: &Feed, edits: &[Edit], groups: &[Twins]) -> Sought {
    let (mut input, columns) = (Input::of_rows(groups.len()), compared(feed));
    let olds = |at: usize| groups.iter().map(move |group| &edits[group.edits[0]].old[at]);
    let never_null = |at: usize| columns.contains(&at) && olds(at).all(|old| *old != Value::Null);
    let index = feed.index.as_ref().filter(|index| index.columns.iter().all(|column| never_null(column.0)));
    let (mut ours, mut by_index) = (Vec::new(), Vec::new());
    for &at in &columns {
        let (column, old) = (feed.column(at), input.add_for(feed, at, olds(at)));
        ours.push(parse(&old, column, &column.type_name));
        if let Some((_, equals)) = index.iter().flat_map(|index| &index.columns).find(|column| column.0 == at) {
            by_index.push(same_key(column, equals, &parse(&old, column, &column.bare_type)));
        }
    }
    let (place, wanted) = (input.add_places(), input.add_numbers(groups.iter().map(|group| group.edits.len() as i64)));
    let text = as_text(&ours);
    let equal = format!("{} = {text}", as_text(&DIALECT.names_in("t", feed, &columns)));
    Sought { input, place, wanted, text, equal, by_index }
}

/// In one pass over the table, or by an index.
fn by_pass(feed: &Feed, scope: &str, edits: &[Edit], groups: &[Twins]) -> (String, Input) {
    let Sought { input, place, wanted, equal, by_index: mut conditions, .. } = sought(feed, edits, groups);
    // As a join key, the text would be computed for every row of the table, which the planner thinks is cheap.
    let is_selective = !conditions.is_empty() && feed.index.as_ref().is_some_and(|it| it.strength <= Strength::NearKey);
    conditions.push(if is_selective { format!("({equal}) IS TRUE") } else { equal });
    let sql = format!(
        "SELECT n, tableoid::text, ctid::text FROM (\
         SELECT {place} AS n, {wanted} AS wanted, t.tableoid, t.ctid, pg_catalog.row_number() OVER (PARTITION BY {place}) AS nth \
         FROM {} JOIN {scope} t ON {}) found WHERE nth <= wanted",
        input.relation(),
        conditions.join(" AND "),
    );
    (sql, input)
}

/// Also selects each row's entry.
fn by_directory(
    feed: &Feed,
    scope: &str,
    edits: &[Edit],
    groups: &[Twins],
    cursors: &HashMap<u64, i64>,
) -> (String, Input) {
    let Sought { mut input, place, wanted, text, equal, .. } = sought(feed, edits, groups);
    let cursor = input.add_numbers(groups.iter().map(|group| cursors.get(&group.hash).copied().unwrap_or(0)));
    // The limits keep the planner to one look-up after another, whatever it takes the sizes to be.
    let sql = format!(
        "SELECT {place}, part::text, place::text, entry FROM {}, LATERAL (\
         SELECT d.* FROM {} d, LATERAL (SELECT FROM {scope} t WHERE t.ctid = d.place AND t.tableoid = d.part AND {equal} LIMIT 1) t \
         WHERE d.hash = pg_catalog.hashtextextended({text}, 0) AND d.entry > {cursor} ORDER BY d.entry LIMIT {wanted}) found",
        input.relation(),
        directory(feed),
    );
    (sql, input)
}
