//! The server's settings: those that Walrace pins in its sessions, and those that it has to work with or refuse.

use walrace_event::Problem;

use super::connection::Connection;
use super::error;

/// Seconds to wait for a table that someone else's DDL has locked.
pub(super) const LOCK_WAIT: u32 = 15;

/// Any user may set these. Only MySQL reads the comments with a version, and only MariaDB those with an M.
const PINNED: &str = "\
    sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION,ERROR_FOR_DIVISION_BY_ZERO', \
    time_zone = '+00:00', foreign_key_checks = 0, unique_checks = 1, autocommit = 1, completion_type = 'NO_CHAIN', \
    sql_select_limit = 18446744073709551615, sql_safe_updates = 0, sql_big_selects = 1, sql_auto_is_null = 0, \
    max_sort_length = 1024, lc_messages = 'en_US', sql_notes = 1, sql_quote_show_create = 1, wait_timeout = 2147483 \
    /*!80003 , information_schema_stats_expiry = 0, max_execution_time = 0 */ \
    /*!80030 , show_gipk_in_create_table_and_information_schema = 1 */ \
    /*M! , max_statement_time = 0, max_error_count = 64, default_regex_flags = '', system_versioning_asof = DEFAULT, \
    idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0, idle_write_transaction_timeout = 0 */";

impl Connection {
    pub(super) async fn pin_settings(&mut self) -> Result<(), Problem> {
        self.run(&format!(
            "SET NAMES utf8mb4 COLLATE utf8mb4_bin; SET SESSION lock_wait_timeout = {LOCK_WAIT}, {PINNED}; \
             SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ WRITE"
        ))
        .await?;
        // With it, InnoDB refuses a table whose widest possible row would not fit a page. Without it, only such a row.
        match self.try_run("SET SESSION innodb_strict_mode = OFF").await {
            Err(error) if error::code(&error) == Some(error::LACKS_GLOBAL_RIGHT) => 0,
            set => set.map_err(error::problem)?,
        };
        self.allow_temporary_tables().await
    }

    pub(super) async fn refuse_galera(&mut self) -> Result<(), Problem> {
        if self.switched_on("'wsrep_on', 'wsrep_provider'").await? < 2 {
            return Ok(());
        }
        Err(Problem::setup(
            "the subscriber is a node of a Galera cluster (wsrep_on), which has neither the XA transactions nor the \
             named locks that Walrace needs",
            "subscribe a server that is not in such a cluster; the cluster can follow that server's binary log",
        ))
    }

    pub(super) async fn folds_table_names(&mut self) -> Result<bool, Problem> {
        Ok(self.first("SELECT @@lower_case_table_names <> 0", vec![]).await? == Some(true))
    }

    /// Whether a table without a primary key is refused, or is given one of the server's choosing.
    pub(super) async fn requires_primary_keys(&mut self) -> Result<bool, Problem> {
        let names = "'sql_require_primary_key', 'sql_generate_invisible_primary_key', 'innodb_force_primary_key'";
        Ok(self.switched_on(names).await? > 0)
    }

    /// How many of these variables the server has, with a value that is not off.
    async fn switched_on(&mut self, names: &str) -> Result<usize, Problem> {
        let variables: Vec<(String, String)> =
            self.query(&format!("SHOW VARIABLES WHERE Variable_name IN ({names})")).await?;
        Ok(variables.iter().filter(|(_, value)| !["OFF", "none", ""].contains(&value.as_str())).count())
    }

    /// By default, MySQL allows none in an XA transaction. To change that takes a right, so it is done only if need be.
    async fn allow_temporary_tables(&mut self) -> Result<(), Problem> {
        if self.first("SELECT 0 /*!80029 OR @@xa_detach_on_prepare */", vec![]).await? != Some(true) {
            return Ok(());
        }
        match self.try_run("SET SESSION xa_detach_on_prepare = OFF").await {
            Err(error) if error::code(&error) == Some(error::LACKS_GLOBAL_RIGHT) => Err(Problem::setup(
                "xa_detach_on_prepare is on, which forbids Walrace's temporary tables, and the user may not turn it off",
                format!(
                    "on the subscriber, GRANT SESSION_VARIABLES_ADMIN ON *.* TO {}; or SET PERSIST xa_detach_on_prepare = OFF;",
                    self.account().await?
                ),
            )),
            set => set.map(drop).map_err(error::problem),
        }
    }
}
