//! The calls about whole tables.

use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;
use walrace_event::{Counter, Lsn, Problem, Table, TableId, Timestamp};
use walrace_plan::diff::Alteration;
use walrace_plan::ledger::{Stamped, TableStamp};
use walrace_plan::{Feed, Stamp, Target, TargetName};
use walrace_sql::{flat_name, name_clash};
use walrace_subscriber::{Differences, Tables, Views};

use crate::catalog::{self, Object};
use crate::layout::Layout;
use crate::queries::Reading;
use crate::server::HIDDEN;
use crate::session::Session;
use crate::sql::new_id;

const STAMPS_LIFE: Duration = Duration::from_secs(1);

#[async_trait]
impl Tables for Session {
    async fn exists(&mut self, name: &TargetName) -> Result<bool, Problem> {
        Ok(!catalog::find(&self.server, &[flat_name(name)]).await?.is_empty())
    }

    async fn describe(&mut self, name: &TargetName) -> Result<Option<Target>, Problem> {
        let flat = flat_name(name);
        if flat.starts_with(HIDDEN) || flat.starts_with("walrace_skipped_") {
            return Err(name_clash(name, "which is reserved"));
        }
        self.layouts.remove(&flat);
        let layout = self.find_layout(&flat).await?;
        self.owners.claim(name, layout.is_some())?;
        Ok(layout.map(|layout| layout.target(name)))
    }

    async fn describe_all(&mut self, names: &[TargetName]) -> Result<Vec<Target>, Problem> {
        self.read_layouts(&names.iter().map(flat_name).collect::<Vec<_>>()).await?;
        let target = |name: &TargetName| {
            let layout = self.layouts.get(&flat_name(name))?;
            self.owners.claim(name, true).ok().map(|()| layout.target(name))
        };
        Ok(names.iter().filter_map(target).collect())
    }

    async fn has_rows(&mut self, target: &Target) -> Result<bool, Problem> {
        let (layout, visible) = (self.layout(&flat_name(&target.name)).await?, self.visible().await?);
        let rows = Reading::new(&self.server, &layout, &visible).present();
        Ok(!self.server.column::<u8>(&format!("SELECT 1 FROM ({rows}) LIMIT 1")).await?.is_empty())
    }

    async fn create(&mut self, table: &Table) -> Result<(), Problem> {
        let name = TargetName::of(table);
        match self.describe(&name).await? {
            Some(_) => Ok(()),
            None => self.make(&flat_name(&name), Layout::new(table, catalog::fed(&self.server))).await,
        }
    }

    /// The key comes with the table, or with its next change.
    async fn create_indexes(&mut self, _table: &Table) -> Result<(), Problem> {
        Ok(())
    }

    async fn run_script(&mut self, _script: &str) -> Result<(), Problem> {
        unreachable!("its capabilities keep a mapping with a script from being bound")
    }

    async fn alter(
        &mut self,
        target: &Target,
        table: &Table,
        alterations: &[Alteration],
        run: bool,
    ) -> Result<Vec<String>, Problem> {
        match alterations {
            [Alteration::RenameTable(to)] if flat_name(to) == flat_name(&target.name) => Ok(Vec::new()),
            [Alteration::RenameTable(to)] => self.rename(&flat_name(&target.name), &flat_name(to), run).await,
            _ => self.alter_columns(&flat_name(&target.name), table, alterations, run).await,
        }
    }

    async fn truncate(&mut self, targets: &[&Target]) -> Result<(), Problem> {
        for name in targets.iter().map(|target| flat_name(&target.name)) {
            let layout = self.adopt(&name).await?;
            self.outbox.put_truncate(&layout, self.versions.take(1)?, Stamp::of_snapshot(Lsn(0), Timestamp::now()));
            self.transaction.touched.insert(name);
        }
        Ok(())
    }

    /// It has none.
    async fn restart_counters(&mut self, _target: &Target) -> Result<(), Problem> {
        Ok(())
    }

    async fn advance(&mut self, _counters: &[Counter]) -> Result<Vec<String>, Problem> {
        Ok(Vec::new())
    }

    async fn analyze(&mut self, _name: &TargetName) -> Result<(), Problem> {
        Ok(())
    }

    async fn open_stage(&mut self, feed: &Feed) -> Result<(), Problem> {
        let layout = self.arrange(&flat_name(&feed.target.name), feed).await?;
        self.transaction.spent_stages.retain(|table| *table != feed.id.table);
        self.make(&self.stage_name(feed), layout.beside(new_id(), catalog::fed(&self.server))).await
    }

    async fn reconcile(&mut self, feed: &Feed, delete: bool) -> Result<Differences, Problem> {
        let done = self.reconcile_with_stage(feed, delete).await;
        done.map_err(|problem| problem.in_table(feed.id.table, format!("cannot reconcile {}", feed.target.name)))
    }

    async fn drop_stages(&mut self, table: TableId) -> Result<(), Problem> {
        self.transaction.spent_stages.push(table);
        Ok(())
    }

    /// A table that another subscription feeds cannot be described, and so is never shared.
    async fn entries_of_others(&mut self, _key: &str, _lock: bool) -> Result<Vec<(String, String)>, Problem> {
        Ok(Vec::new())
    }

    /// A stamp is the UUID of a view. A backup takes each table at another moment, so no restore counts as a whole one: the
    /// ledger's stamp never changes, and no two are of one time.
    async fn stamps(&mut self, tables: &[(Stamped, Option<String>)]) -> Result<Vec<Option<TableStamp>>, Problem> {
        let name = |(table, _): &(Stamped, _)| match table {
            Stamped::Target(name) => flat_name(name),
            Stamped::Bookkeeping(_) => self.server.own("commits"),
        };
        let names: Vec<_> = tables.iter().map(name).collect();
        let is_fresh = |(at, found): &(Instant, Vec<Object>)| {
            at.elapsed() < STAMPS_LIFE && names.iter().all(|name| found.iter().any(|object| object.name == *name))
        };
        // Altering a table ends the deferring of commits.
        let found = match self.stamped.take().filter(|it| self.outbox.is_deferring() && is_fresh(it)) {
            Some(stamped) => stamped,
            None => (Instant::now(), catalog::find(&self.server, &names).await?),
        };
        let (_, found) = self.stamped.insert(found);
        let found: foldhash::HashMap<_, _> = found.iter().map(|object| (&object.name, object)).collect();
        let stamp = |(at, ((table, known), name)): (i64, (&(Stamped, Option<String>), &String))| {
            let object = found.get(name)?;
            let is_former = |known| Layout::from_comment(&object.comment).is_some_and(|it| it.formerly.contains(known));
            let replaced = *table != Stamped::Bookkeeping("ledger")
                && known.as_ref().is_some_and(|it| *it != object.uuid && !is_former(it));
            Some(TableStamp { value: object.uuid.clone(), replaced, made: at..=at })
        };
        Ok((0..).zip(tables.iter().zip(&names)).map(stamp).collect())
    }

    fn views(&mut self) -> Option<&mut dyn Views> {
        Some(self)
    }
}
