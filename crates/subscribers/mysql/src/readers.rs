//! Later indexes, and the views that stand for partitioned tables.

use async_trait::async_trait;
use walrace_event::{Index, IndexKind, Problem, Remedy, Table};
use walrace_plan::{Target, TargetName, View};
use walrace_sql::flat_name;
use walrace_sql::views::{self, MARK, ViewCatalog};
use walrace_subscriber::{Indexes, Views};

use super::ddl::Patience;
use super::describe::Key;
use super::kind::Kind;
use super::{MysqlEngine, layout, quote};

#[async_trait]
impl Indexes for MysqlEngine {
    /// A unique key takes only values of a bounded length. To bound a column now would make a stop of a longer value, so
    /// such an index becomes a plain one.
    async fn add_index(&mut self, target: &Target, table: &Table, index: &Index) -> Result<bool, Problem> {
        let kind = |name: &str| target.column(name).map(|column| Kind::of(&column.type_name));
        if layout::indexes(table).all(|other| other != index) || index.columns.iter().any(|it| kind(it).is_none()) {
            return Ok(false);
        }
        let unique =
            index.kind != IndexKind::Plain && layout::fits_a_key(index.columns.iter().filter_map(|it| kind(it)));
        let name = flat_name(&target.name);
        let keys = self.keys(&name).await?;
        if keys.iter().any(|key| key.unique == unique && key.is_on(&index.columns)) {
            return Ok(false);
        }
        let mut copy = Index { kind: if unique { IndexKind::Unique } else { IndexKind::Plain }, ..index.clone() };
        // The index's own name stays free for the day on which rows are found by it.
        let is_weaker = !unique && index.kind != IndexKind::Plain;
        while is_weaker && copy.name == index.name || keys.iter().any(|key| key.name.eq_ignore_ascii_case(&copy.name)) {
            copy.name.push('_');
        }
        self.alter_noting(
            &name,
            &format!("ALTER TABLE {} ADD {}", quote(&name), layout::index_sql(&copy, kind)),
            Patience::Once,
        )
        .await?;
        Ok(true)
    }

    async fn drop_index(&mut self, target: &Target, index: &Index) -> Result<bool, Problem> {
        // An index that loses a column stays on the others.
        let columns: Vec<_> = index.columns.iter().filter(|column| !column.is_empty()).cloned().collect();
        let is_copy =
            |key: &Key| key.name.trim_end_matches('_') == index.name.trim_end_matches('_') && key.is_on(&columns);
        let name = flat_name(&target.name);
        let Some(key) = self.keys(&name).await?.into_iter().find(is_copy) else { return Ok(false) };
        self.alter_noting(
            &name,
            &format!("ALTER TABLE {} DROP INDEX {}", quote(&name), quote(&key.name)),
            Patience::Once,
        )
        .await?;
        Ok(true)
    }
}

#[async_trait]
impl Views for MysqlEngine {
    async fn set_views(&mut self, views: &[View], run: bool) -> Result<Vec<Problem>, Problem> {
        views::set(self, views, run).await
    }

    async fn drop_view(&mut self, name: &TargetName) -> Result<bool, Problem> {
        views::drop(self, name).await
    }
}

#[async_trait]
impl ViewCatalog for MysqlEngine {
    /// A user is shown the definitions of the views that it made.
    async fn marked_views(&mut self, only: Option<&str>) -> Result<Vec<(String, String)>, Problem> {
        const SQL: &str =
            "SELECT table_name, view_definition FROM information_schema.views WHERE table_schema = DATABASE()";
        let mut views: Vec<(String, Option<String>)> = match only {
            Some(name) => self.catalog.all(&format!("{SQL} AND table_name = ?"), vec![name.into()]).await?,
            None => self.catalog.query(SQL).await?,
        };
        views.retain(|(_, definition)| definition.as_ref().is_some_and(|it| it.contains(MARK)));
        Ok(views.into_iter().filter_map(|(name, definition)| Some((name, definition?))).collect())
    }

    async fn is_taken(&mut self, name: &str) -> Result<bool, Problem> {
        Ok(self.storage(name).await?.is_some())
    }

    /// The server keeps its own wording, and never changes that.
    fn is_intact(&self, _definition: &str, _query: &str) -> bool {
        true
    }

    async fn put_view(&mut self, name: &str, query: Option<&str>) -> Result<(), Problem> {
        let Some(query) = query else {
            return self.run_ddl(name, &format!("DROP VIEW IF EXISTS {}", quote(name))).await;
        };
        // Its readers need their own rights on the partitions, and do not borrow Walrace's.
        let sql = format!("CREATE OR REPLACE SQL SECURITY INVOKER VIEW {} AS {query}", quote(name));
        match self.run_ddl(name, &sql).await {
            Err(problem) if !problem.is_transient() => {
                let grant = self.grant("CREATE VIEW, DROP").await?;
                Err(problem.with_remedy(Remedy::new("if it is denied", format!("{grant} then restart apply"))))
            }
            ran => ran,
        }
    }
}
