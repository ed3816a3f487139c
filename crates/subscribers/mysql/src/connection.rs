//! URLs, and statements that fit the server's limits.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{Conn, DriverError, Opts, OptsBuilder, Value};
use percent_encoding::percent_decode_str;
use walrace_event::{Code, Problem};
use walrace_sql::TextRow;

use super::error::{self, problem};
use super::quote;
use super::sql::STORAGE;

/// A URL parameter that the driver lacks.
const AUTHORITY: &str = "ssl_ca=";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const KEEPALIVE: Duration = Duration::from_secs(20);
/// The protocol allows 65,535. Longer statements are no faster, and the server keeps each one that is cached.
const MOST_PARAMETERS: usize = 4096;
const MOST_BYTES: usize = 1 << 20;
const PACKET_OVERHEAD: usize = 64;

#[derive(Clone)]
pub(super) struct Server(Opts);

pub(super) struct Connection {
    /// `None` in the place of the catalog's connection, which an extra writer goes without.
    driver: Option<Conn>,
    pub(super) max_packet: usize,
}

impl Server {
    pub(super) fn parse(url: &str, folder: &Path) -> Result<Self, Problem> {
        // The driver's message may quote a part of the password.
        let malformed = || {
            Problem::setup(
                "the MySQL URL is malformed, names no database, or has an unknown parameter",
                "write it as mysql://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded",
            )
        };
        let (_, rest) = url.split_once("://").ok_or_else(malformed)?;
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authorities, mut others): (Vec<_>, Vec<_>) =
            query.split_terminator('&').partition(|pair| pair.starts_with(AUTHORITY));
        others.extend(authorities.first().map(|_| "require_ssl=true&built_in_roots=false"));
        if asks_for_verification(&others)? {
            others.push("require_ssl=true");
        }
        let options = Opts::from_url(&format!("mysql://{place}?{}", others.join("&"))).map_err(|_| malformed())?;
        let file = |pair: &&str| folder.join(&*percent_decode_str(&pair[AUTHORITY.len()..]).decode_utf8_lossy());
        let files: Vec<_> = authorities.iter().map(file).collect();
        if let Some(file) = files.iter().find(|file| !file.is_file()) {
            return Err(Problem::setup(
                format!("ssl_ca names {}, which is not a file", file.display()),
                "give it the path of the authority's certificate",
            ));
        }
        let tls =
            options.ssl_opts().cloned().map(|tls| tls.with_root_certs(files.into_iter().map(Into::into).collect()));
        if options.db_name().is_none_or(str::is_empty) {
            return Err(malformed());
        }
        let keepalive = options.tcp_keepalive().or(Some(KEEPALIVE));
        let options = OptsBuilder::from_opts(options).client_found_rows(true).prefer_socket(false).ssl_opts(tls);
        Ok(Self(options.tcp_keepalive(keepalive).stmt_cache_size(64).max_allowed_packet(None).into()))
    }

    pub(super) fn database(&self) -> &str {
        self.0.db_name().unwrap_or_default()
    }

    pub(super) async fn connect(&self) -> Result<Connection, Problem> {
        // A refused password or certificate is mended outside, often by a rotation that is under way.
        let unreachable = |why: String| Problem::unavailable(format!("cannot connect to {self}: {why}"));
        let driver = tokio::time::timeout(CONNECT_TIMEOUT, Conn::new(self.0.clone())).await;
        let driver = driver.map_err(|_| unreachable("it does not answer".to_owned()))?;
        let driver = driver.map_err(|error| unreachable(error::message(&error)))?;
        let mut connection = Connection { driver: Some(driver), max_packet: MOST_BYTES };
        connection.pin_settings().await?;
        connection.max_packet = connection.first("SELECT @@max_allowed_packet", vec![]).await?.unwrap_or(MOST_BYTES);
        Ok(connection)
    }
}

impl Connection {
    pub(super) const NONE: Self = Self { driver: None, max_packet: MOST_BYTES };

    pub(super) fn id(&self) -> u32 {
        self.driver.as_ref().map_or(0, Conn::id)
    }

    /// Of the last statement.
    pub(super) fn has_warnings(&self) -> bool {
        self.driver.as_ref().is_some_and(|driver| driver.get_warnings() > 0)
    }

    fn driver(&mut self) -> Result<&mut Conn, mysql_async::Error> {
        self.driver.as_mut().ok_or(DriverError::ConnectionClosed.into())
    }

    /// Returns the number of rows that it found.
    pub(super) async fn run(&mut self, sql: &str) -> Result<u64, Problem> {
        self.try_run(sql).await.map_err(problem)
    }

    pub(super) async fn try_run(&mut self, sql: &str) -> Result<u64, mysql_async::Error> {
        self.driver()?.query_drop(sql).await?;
        Ok(self.driver()?.affected_rows())
    }

    pub(super) async fn execute(&mut self, sql: &str, values: Vec<Value>) -> Result<u64, Problem> {
        self.require_room(&values)?;
        let driver = self.driver().map_err(problem)?;
        driver.exec_drop(sql, values).await.map_err(problem)?;
        Ok(driver.affected_rows())
    }

    pub(super) async fn all<T: FromRow>(&mut self, sql: &str, values: Vec<Value>) -> Result<Vec<T>, Problem> {
        self.require_room(&values)?;
        let rows: Vec<mysql_async::Row> = self.driver().map_err(problem)?.exec(sql, values).await.map_err(problem)?;
        rows.into_iter().map(read).collect()
    }

    /// For a query that is not worth preparing, or cannot be prepared.
    pub(super) async fn query<T: FromRow>(&mut self, sql: &str) -> Result<Vec<T>, Problem> {
        self.driver().map_err(problem)?.query(sql).await.map_err(problem)?.into_iter().map(read).collect()
    }

    pub(super) async fn first<T: FromRow>(&mut self, sql: &str, values: Vec<Value>) -> Result<Option<T>, Problem> {
        Ok(self.all(sql, values).await?.into_iter().next())
    }

    /// As GRANT names it.
    pub(super) async fn account(&mut self) -> Result<String, Problem> {
        let account: String = self.first("SELECT CURRENT_USER()", vec![]).await?.unwrap_or_default();
        let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
        Ok(format!("{}@{}", quote(user), quote(host)))
    }

    /// Sends rows of one width in as few statements as the limits allow. `head` is all that comes before VALUES.
    pub(super) async fn insert(
        &mut self,
        head: &str,
        rows: impl Iterator<Item = Result<Vec<Value>, Problem>> + Send,
    ) -> Result<u64, Problem> {
        let most_bytes = MOST_BYTES.min(self.max_packet / 2);
        let (mut values, mut count, mut bytes, mut written) = (Vec::new(), 0, 0, 0);
        for row in rows {
            let row = row?;
            let size = size(&row);
            if count > 0 && (bytes + size > most_bytes || values.len().max(count) + row.len() > MOST_PARAMETERS) {
                written += self.insert_once(head, std::mem::take(&mut values), count).await?;
                (count, bytes) = (0, 0);
            }
            values.extend(row);
            (count, bytes) = (count + 1, bytes + size);
        }
        Ok(written + if count > 0 { self.insert_once(head, values, count).await? } else { 0 })
    }

    /// Makes a temporary table, in place of any of that name. `columns` must have a primary key, as a server may demand.
    pub(super) async fn temporary(&mut self, table: &str, columns: &[String], query: &str) -> Result<u64, Problem> {
        let columns = columns.join(", ");
        self.run(&format!("DROP TEMPORARY TABLE IF EXISTS {table}")).await?;
        self.run(&format!("CREATE TEMPORARY TABLE {table} ({columns}) {STORAGE} {query}")).await
    }

    async fn insert_once(&mut self, head: &str, values: Vec<Value>, rows: usize) -> Result<u64, Problem> {
        let row = format!("({})", vec!["?"; values.len() / rows].join(","));
        self.execute(&format!("{head} VALUES {}", vec![row.as_str(); rows].join(",")), values).await
    }

    /// The server answers a larger packet by hanging up, which would look like a fault worth retrying.
    pub(super) fn require_room(&self, values: &[Value]) -> Result<(), Problem> {
        let (needed, allowed) = (size(values) + PACKET_OVERHEAD, self.max_packet);
        if needed <= allowed {
            return Ok(());
        }
        Err(Problem::setup(
            format!("a row of {needed} bytes is larger than the subscriber's max_allowed_packet ({allowed})"),
            format!(
                "on the subscriber, SET GLOBAL max_allowed_packet = {}; and restart apply; or leave the column out in a mapping",
                needed.next_power_of_two().min(1 << 30)
            ),
        ))
    }
}

/// The driver would pass over such a request unless told to use TLS as well.
fn asks_for_verification(pairs: &[&str]) -> Result<bool, Problem> {
    let has = |wanted: &str| pairs.iter().any(|pair| percent_decode_str(pair).decode_utf8_lossy() == wanted);
    let asks = has("verify_ca=true") || has("verify_identity=true");
    match ["require_ssl=false", "verify_ca=false"].into_iter().find(|pair| asks && has(pair)) {
        None => Ok(asks),
        Some(pair) => Err(Problem::setup(
            format!("the MySQL URL asks for the server's certificate to be verified, and {pair} would prevent that"),
            "remove one of the two parameters",
        )),
    }
}

pub(super) fn text_row(row: mysql_async::Row) -> TextRow {
    let text = |value| match value {
        Value::NULL => None,
        Value::Bytes(bytes) => Some(String::from_utf8_lossy(&bytes).into_owned()),
        number => Some(number.as_sql(true)),
    };
    row.unwrap().into_iter().map(text).collect()
}

fn read<T: FromRow>(row: mysql_async::Row) -> Result<T, Problem> {
    T::from_row_opt(row).map_err(|_| Problem::new(Code::Rejected, "the server's answer has an unexpected form"))
}

/// At most what the values take in a packet, with their types and lengths.
fn size(values: &[Value]) -> usize {
    values.iter().map(|value| 12 + if let Value::Bytes(bytes) = value { bytes.len() } else { 0 }).sum()
}

/// Without its password.
impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let user = self.0.user().map(|user| format!("{user}@")).unwrap_or_default();
        write!(f, "mysql://{user}{}:{}/{}", self.0.ip_or_hostname(), self.0.tcp_port(), self.database())
    }
}
