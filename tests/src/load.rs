//! A steady stream of writes.

use crate::stack::postgres_tool;
use crate::{Database, Process, Signal, eventually};

/// A pgbench script, run at a steady rate.
pub struct Load {
    pgbench: Process,
    database: Database,
}

impl Load {
    /// 500 transactions a second. The load ends by itself after `seconds`.
    pub fn start(database: &Database, seconds: u32, script: &str) -> Self {
        Self::at_rate(database, 500, seconds, script)
    }

    pub fn at_rate(database: &Database, rate: u32, seconds: u32, script: &str) -> Self {
        let mut pgbench = postgres_tool("pgbench");
        pgbench.args([
            "-n",
            &format!("-c{}", rate.div_ceil(250)),
            &format!("-R{rate}"),
            &format!("-T{seconds}"),
            "-f-",
            database.url(),
        ]);
        Self { pgbench: Process::spawn(&mut pgbench, script), database: database.clone() }
    }

    /// Ends the load early, and returns once its last transaction is settled.
    #[track_caller]
    pub fn stop(self) {
        self.pgbench.end(Signal::Kill);
        eventually("pgbench's connections close", || {
            self.database.holds(
                "SELECT count(*) = 0 FROM pg_stat_activity
                 WHERE datname = current_database() AND application_name = 'pgbench'",
            )
        });
    }

    pub(crate) fn into_process(self) -> Process {
        self.pgbench
    }
}
