//! Reading a subscriber table from the catalog, and refusing one that Walrace could not keep exact.

use mysql_async::Value as Parameter;
use walrace_event::{Problem, Table};
use walrace_plan::{Target, TargetColumn, TargetIndex, TargetName};
use walrace_sql::{BOOKKEEPING, Database, flat_name, name_clash};

use super::quote;
use super::{MysqlEngine, error, layout};

const RIGHTS: &str =
    "SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP, INDEX, TRIGGER, CREATE TEMPORARY TABLES, CREATE VIEW";
const OF_TABLE: &str = "table_schema = DATABASE() AND table_name = ?";

/// The types without a collation whose values have one form.
const EXACT: [&str; 10] =
    ["tinyint", "smallint", "mediumint", "int", "bigint", "binary", "varbinary", "date", "datetime", "uuid"];

/// A temporary table hides any other of its name.
const TEMPORARY: [&str; 6] =
    ["walrace_old", "walrace_new", "walrace_sought", "walrace_taken", "walrace_tally", "walrace_trial"];

type ColumnRow = (String, String, String, Option<String>, bool, bool, String);

pub(super) struct Storage {
    /// A view has none.
    engine: Option<String>,
    transactional: bool,
    pub(super) comment: String,
}

pub(super) struct Key {
    pub(super) name: String,
    pub(super) unique: bool,
    /// Each column, and how much of it is indexed, as in `(10)`, if not all. An expression has an empty name.
    pub(super) parts: Vec<(String, String)>,
    /// MariaDB's hashes of long values enforce uniqueness, but find nothing.
    pub(super) finds_rows: bool,
}

impl MysqlEngine {
    pub(super) async fn read_target(&mut self, name: &TargetName) -> Result<Option<Target>, Problem> {
        let table = flat_name(name);
        let Some(storage) = self.claim(name).await? else { return Ok(None) };
        let Some(engine) = storage.engine else {
            return Err(Problem::setup(format!("{table} is not a table on the subscriber"), "drop or rename it"));
        };
        if !storage.transactional {
            let problem = format!("{table} uses the {engine} engine, which has no transactions");
            return Err(Problem::setup(
                problem,
                format!("on the subscriber, ALTER TABLE {} ENGINE = InnoDB;", quote(&table)),
            ));
        }
        let keys = self.keys(&table).await?;
        let columns = self.columns(&table, &keys).await?;
        let triggered = self.has_triggers(&table).await?;
        let index = |key: Key| TargetIndex {
            primary: key.is_primary() && key.surrogate().is_none(),
            unique: key.unique,
            columns: key.parts,
            ..TargetIndex::default()
        };
        let indexes = keys.into_iter().filter(|key| key.finds_rows && !key.has("")).map(index).collect();
        let created_by_walrace = storage.comment.starts_with(layout::CREATED);
        Ok(Some(Target { name: name.clone(), columns, indexes, triggered, created_by_walrace, ..Target::default() }))
    }

    async fn has_triggers(&mut self, table: &str) -> Result<bool, Problem> {
        let sql = "SELECT 1 FROM information_schema.triggers WHERE event_object_schema = DATABASE() AND event_object_table = ?";
        if self.catalog.first::<u8>(sql, vec![table.into()]).await?.is_some() {
            return Ok(true);
        }
        if !self.sees_triggers && !self.may_see_triggers().await? {
            let cause = format!("cannot see whether {table} has triggers, which MySQL hides from this user");
            return Err(Problem::setup(cause, self.grant("TRIGGER").await?));
        }
        self.sees_triggers = true;
        Ok(false)
    }

    /// MariaDB shows them to anyone. In MySQL, only `SHOW GRANTS` has the rights that come by a role.
    async fn may_see_triggers(&mut self) -> Result<bool, Problem> {
        if self.catalog.first("SELECT 0 /*!80000 + 1 */", vec![]).await? != Some(true) {
            return Ok(true);
        }
        let mut granted = false;
        for line in self.catalog.query::<String>("SHOW GRANTS").await? {
            let Some((rights, scope)) = line.split_once(" ON ") else { continue };
            let Some((databases, _)) = scope.split_once(".* ") else { continue };
            let pattern =
                if databases == "*" { "%".to_owned() } else { databases.trim_matches('`').replace("``", "`") };
            if (rights.contains(" TRIGGER") || rights.contains(" ALL PRIVILEGES"))
                && self.catalog.first("SELECT DATABASE() LIKE ?", vec![pattern.into()]).await? == Some(true)
            {
                if rights.starts_with("REVOKE") {
                    return Ok(false);
                }
                granted = true;
            }
        }
        Ok(granted)
    }

    /// The target's table, if it has one. Fails if the name, once flattened, is not this target's alone.
    pub(super) async fn claim(&mut self, name: &TargetName) -> Result<Option<Storage>, Problem> {
        let table = flat_name(name);
        if BOOKKEEPING.iter().chain(&TEMPORARY).any(|own| own.eq_ignore_ascii_case(&table)) {
            return Err(name_clash(name, "which is reserved"));
        }
        let storage = self.storage(&table).await?;
        self.owners.claim(name, storage.is_some()).map(|()| storage)
    }

    pub(super) async fn storage(&mut self, table: &str) -> Result<Option<Storage>, Problem> {
        let sql = format!(
            "SELECT t.engine, e.transactions <=> 'YES', IFNULL(t.table_comment, '') FROM information_schema.tables t \
             LEFT JOIN information_schema.engines e ON e.engine = t.engine WHERE {OF_TABLE}"
        );
        let found = self.catalog.first(&sql, vec![table.into()]).await?;
        Ok(found.map(|(engine, transactional, comment)| Storage { engine, transactional, comment }))
    }

    /// The primary key first.
    pub(super) async fn keys(&mut self, table: &str) -> Result<Vec<Key>, Problem> {
        let sql = format!(
            "SELECT index_name, non_unique = 0, index_type = 'BTREE', IFNULL(column_name, ''), sub_part \
             FROM information_schema.statistics WHERE {OF_TABLE} ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index"
        );
        let mut keys: Vec<Key> = Vec::new();
        for row in self.catalog.all(&sql, vec![table.into()]).await? {
            let (name, unique, finds_rows, column, prefix): (String, bool, bool, String, Option<u32>) = row;
            let part = (column, prefix.map(|length| format!("({length})")).unwrap_or_default());
            match keys.last_mut().filter(|key| key.name == name) {
                Some(key) => key.parts.push(part),
                None => keys.push(Key { name, unique, parts: vec![part], finds_rows }),
            }
        }
        Ok(keys)
    }

    pub(super) async fn tables_named(&mut self, prefix: &str) -> Result<Vec<String>, Problem> {
        let sql =
            "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name LIKE ?";
        self.catalog.all(sql, vec![format!("{}%", prefix.replace('_', "\\_")).into()]).await
    }

    /// The next value of the column's counter, if it has one.
    pub(super) async fn counter(&mut self, table: &str, column: &str) -> Result<Option<u64>, Problem> {
        let sql = format!(
            "SELECT auto_increment FROM information_schema.tables WHERE {OF_TABLE} AND EXISTS (\
             SELECT 1 FROM information_schema.columns WHERE {OF_TABLE} AND column_name = ? AND extra LIKE '%auto_increment%')"
        );
        Ok(self.catalog.first(&sql, [table, table, column].map(Parameter::from).into()).await?.flatten())
    }

    /// The one that Walrace gives a table with no key is invisible.
    pub(super) async fn has_users_counter(&mut self, table: &str) -> Result<bool, Problem> {
        let sql = format!(
            "SELECT 1 FROM information_schema.columns WHERE {OF_TABLE} \
             AND LOWER(extra) LIKE '%auto_increment%' AND LOWER(extra) NOT LIKE '%invisible%'"
        );
        Ok(self.catalog.first::<u8>(&sql, vec![table.into()]).await?.is_some())
    }

    pub(super) async fn find_obstacles(&mut self, missing: &[&Table]) -> Result<Vec<Problem>, Problem> {
        let mut trials = vec!["CREATE TEMPORARY TABLE walrace_trial (n INT PRIMARY KEY)"];
        if !missing.is_empty() || !self.has_bookkeeping().await? {
            trials.push("CREATE TABLE walrace_trial (n INT PRIMARY KEY)");
        }
        for trial in trials {
            // Preparing a statement checks the rights that it needs, and creates nothing.
            match self.catalog.try_run(&format!("PREPARE trial FROM '{trial}'")).await {
                Err(error) if error::is_denial(&error) => {
                    let unfit = missing.iter().filter_map(|table| layout::require_creatable(table).err());
                    return Ok(unfit.chain([self.lacks_rights(&error).await?]).collect());
                }
                prepared => prepared.map_err(error::problem)?,
            };
        }
        let mut obstacles = Vec::new();
        for table in missing {
            match self.dry_run(table).await {
                Err(error) if error.is_transient() => return Err(error),
                tried => obstacles.extend(tried.err()),
            }
        }
        Ok(obstacles)
    }

    pub(super) async fn lacks_rights(&mut self, denial: &mysql_async::Error) -> Result<Problem, Problem> {
        Ok(Problem::setup(error::message(denial), self.grant(RIGHTS).await?))
    }

    pub(super) async fn grant(&mut self, rights: &str) -> Result<String, Problem> {
        let (database, account) = (quote(self.server.database()), self.catalog.account().await?);
        Ok(format!("on the subscriber, GRANT {rights} ON {database}.* TO {account};"))
    }

    /// `bare_type` is all that a side table needs to hold and compare the same values: the type with its collation.
    async fn columns(&mut self, table: &str, keys: &[Key]) -> Result<Vec<TargetColumn>, Problem> {
        let sql = format!(
            "SELECT column_name, column_type, data_type, collation_name, is_nullable = 'NO', \
             column_default IS NOT NULL OR extra LIKE '%auto_increment%', IFNULL(generation_expression, '') \
             FROM information_schema.columns WHERE {OF_TABLE} ORDER BY ordinal_position"
        );
        let rows: Vec<ColumnRow> = self.catalog.all(&sql, vec![table.into()]).await?;
        let is_unique = |name: &str| keys.iter().any(|key| key.unique && key.has(name));
        // What a unique expression or generated column is computed from is not told, so it may be any column.
        let all_guarded =
            is_unique("") || rows.iter().any(|(name, .., expression)| !expression.is_empty() && is_unique(name));
        let column =
            |(name, type_name, base_type, collation, not_null, has_default, expression): ColumnRow| TargetColumn {
                exact: collation.as_ref().map_or(EXACT.contains(&&*base_type), |it| it.ends_with("_bin")),
                bare_type: collation.map_or_else(
                    || type_name.clone(),
                    |collation| format!("{type_name} COLLATE {}", quote(&collation)),
                ),
                guarded: all_guarded || is_unique(&name),
                has_default: has_default || !expression.is_empty(),
                generated: !expression.is_empty(),
                fixed: false,
                name,
                type_name,
                base_type,
                not_null,
            };
        Ok(rows.into_iter().map(column).collect())
    }
}

impl Key {
    pub(super) fn is_primary(&self) -> bool {
        self.name == "PRIMARY"
    }

    /// The column of a primary key that is there only because the server demands one: Walrace's, or MySQL's own.
    pub(super) fn surrogate(&self) -> Option<&'static str> {
        let is_all_of_it = |name: &&str| self.is_primary() && self.parts.len() == 1 && self.has(name);
        [layout::SURROGATE, "my_row_id"].into_iter().find(is_all_of_it)
    }

    pub(super) fn is_on(&self, columns: &[String]) -> bool {
        self.parts.iter().map(|part| &part.0).eq(columns)
    }

    pub(super) fn has(&self, column: &str) -> bool {
        self.parts.iter().any(|part| part.0 == column)
    }
}
