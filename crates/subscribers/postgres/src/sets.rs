//! Sending the statements of many tables without waiting for each one's answer.
//!
//! A request goes out when its future is first polled, and they are polled in order. After a failure the others only say
//! that the transaction is aborted.

use futures_util::future::{join_all, join3};
use tokio_postgres::Statement as Prepared;
use walrace_event::Problem;
use walrace_plan::{Found, Place};
use walrace_sql::{Operation, Set};

use super::client::{KEEP_PLANS, problem};
use super::input::{Input, is_huge};
use super::statement::{Statement, findings};
use super::{PostgresEngine, copy, rounding, runs_users_code, scope};

/// Planning a statement costs as much as writing some tens of rows. A plan that is kept does not follow the table's growth,
/// so it is for no more rows than this.
const MOST_FOR_KEPT_PLAN: usize = 500;
/// Each COPY waits two round trips before its rows, so only a statement with this share of the rows is one.
const MOST_COPIES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Setting {
    Usual,
    KeptPlans,
    /// Statistics that are out of date would have the range walked once for each edit, or the edits once for each row.
    Range,
    UsersPath,
}

struct Request {
    sql: String,
    /// `None` for a COPY.
    input: Option<Input>,
    setting: Setting,
}

impl PostgresEngine {
    /// Whether its rows are written with no query before or after.
    pub(super) fn needs_no_checks(&self, set: &Set<'_>) -> bool {
        rounding::checks(set.feed).next().is_none() && self.unenforced(set.feed).is_empty() && !is_huge(set.edits)
    }

    pub(super) async fn write_together(&mut self, sets: &[Set<'_>]) -> Result<Vec<u64>, (usize, Problem)> {
        let rows: usize = sets.iter().map(|set| set.edits.len()).sum();
        let request = |set @ &Set { feed, operation, edits }: &Set<'_>| {
            let (table, mut statement) = (self.table(feed, Place::Target), Statement::of_set(feed, edits));
            let setting =
                if operation == Operation::Insert { Setting::of(set, true) } else { by_key(set, &mut statement) };
            let sql = match operation {
                Operation::Insert if copy::suits(feed, edits, rows / MOST_COPIES) => {
                    return Request { sql: copy::sql(feed, &table), input: None, setting: Setting::of(set, false) };
                }
                Operation::Insert => statement.insert(&table),
                Operation::Delete => statement.delete(&scope(&feed.target)),
                Operation::Update | Operation::Move => statement.update(&scope(&feed.target), false),
            };
            Request { sql, input: Some(statement.input), setting }
        };
        let requests: Vec<_> = sets.iter().map(request).collect();
        let prepared = self.prepare_requests(&requests).await?;
        let client = &self.client;
        let work = requests.iter().zip(prepared).zip(sets).map(|((request, prepared), set)| async move {
            match (prepared, &request.input) {
                (Some(prepared), None) => copy::send(client, &prepared, copy::text(set.feed, set.edits)).await,
                (Some(prepared), Some(input)) => {
                    client.execute_raw(&prepared, input.parameters()).await.map_err(problem)
                }
                (None, input) => {
                    client.execute_typed(&request.sql, &input.iter().flat_map(Input::typed).collect::<Vec<_>>()).await
                }
            }
        });
        self.send_all(&requests, work.collect()).await
    }

    pub(super) async fn probe_together(&mut self, sets: &[Set<'_>]) -> Result<Vec<Vec<Found>>, (usize, Problem)> {
        let request = |set: &Set<'_>| {
            let mut statement = Statement::of_set(set.feed, set.edits);
            let setting = by_key(set, &mut statement);
            let sql = statement.probe(&scope(&set.feed.target));
            Request { sql, input: Some(statement.input), setting }
        };
        let requests: Vec<_> = sets.iter().map(request).collect();
        let prepared = self.prepare_requests(&requests).await?;
        let client = &self.client;
        let work = requests.iter().zip(prepared).zip(sets).map(|((request, prepared), set)| async move {
            let typed: Vec<_> = request.input.iter().flat_map(Input::typed).collect();
            let rows = match prepared {
                Some(prepared) => client.query(&prepared, &typed.iter().map(|it| it.0).collect::<Vec<_>>()).await?,
                None => client.query_typed(&request.sql, &typed).await?,
            };
            Ok(findings(set.edits.len(), &rows))
        });
        self.send_all(&requests, work.collect()).await
    }

    /// Prepares those that need it, in one round trip. If one fails, so does the transaction, and the others with it.
    async fn prepare_requests(&mut self, requests: &[Request]) -> Result<Vec<Option<Prepared>>, (usize, Problem)> {
        let needs_it = |request: &Request| request.setting == Setting::KeptPlans || request.input.is_none();
        let all: Vec<_> = requests.iter().filter(|it| needs_it(it)).map(|request| request.sql.as_str()).collect();
        let mut prepared = self.prepared.get_all(&self.client, &all).await.into_iter();
        let each = requests.iter().map(|request| needs_it(request).then(|| prepared.next()).flatten().transpose());
        each.enumerate().map(|(at, prepared)| prepared.map_err(|error| (at, error))).collect()
    }

    async fn send_all<T>(
        &self,
        requests: &[Request],
        work: Vec<impl Future<Output = Result<T, Problem>>>,
    ) -> Result<Vec<T>, (usize, Problem)> {
        let mut sent = work.into_iter().enumerate().map(|(at, work)| async move {
            let setting = requests[at].setting;
            let set = async |neighbour: Option<usize>, side: usize| {
                let is_shared = neighbour.and_then(|at| requests.get(at)).is_some_and(|it| it.setting == setting);
                match setting.statements().filter(|_| !is_shared) {
                    Some(statements) => self.client.batch_execute(statements[side]).await,
                    None => Ok(()),
                }
            };
            let (before, done, after) = join3(set(at.checked_sub(1), 0), work, set(Some(at + 1), 1)).await;
            done.and_then(|done| before.and(after).map(|()| done)).map_err(|error| (at, error))
        });
        // A COPY is sent only once all before it have succeeded, as one that cannot begin costs the connection.
        let mut done = Vec::with_capacity(requests.len());
        for stretch in requests.chunk_by(|_, next| next.input.is_some()) {
            for outcome in join_all(sent.by_ref().take(stretch.len()).collect::<Vec<_>>()).await {
                done.push(outcome?);
            }
        }
        Ok(done)
    }
}

/// Has the statement find the set's rows, and returns what it needs for that.
fn by_key(set: &Set<'_>, statement: &mut Statement<'_>) -> Setting {
    statement.by_key();
    match Setting::of(set, true) {
        Setting::Usual if statement.within_range() => Setting::Range,
        setting => setting,
    }
}

impl Setting {
    fn of(set: &Set<'_>, has_plan: bool) -> Self {
        match runs_users_code(set.feed) {
            true => Self::UsersPath,
            false if has_plan && set.edits.len() <= MOST_FOR_KEPT_PLAN => Self::KeptPlans,
            false => Self::Usual,
        }
    }

    /// To take it on, and to give it up.
    fn statements(self) -> Option<[&'static str; 2]> {
        match self {
            Self::Usual => None,
            Self::KeptPlans => Some(KEEP_PLANS),
            Self::Range => Some(["SET enable_nestloop = off", "RESET enable_nestloop"]),
            Self::UsersPath => Some([super::LOOSEN_PATH, super::PIN_PATH]),
        }
    }
}
