//! A throw-away PostgreSQL cluster, for tests that stop a server or change how it admits clients.

use std::net::TcpListener;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use crate::stack::{postgres_tool, scratch, script};
use crate::{Database, Process, Signal, Stack, eventually};

const NEW_KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
const SETTINGS: &str = "
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
wal_level = logical
fsync = off
";

/// Declare it before the rig that uses it, so that it is dropped after.
pub struct Cluster {
    folder: String,
    pub port: u16,
    password: String,
    /// A folder with locales of its own.
    locales: Option<String>,
    postmaster: Option<Process>,
}

impl Cluster {
    /// Takes SCRAM logins without TLS.
    pub fn start() -> Self {
        let mut cluster = Self::create("host");
        cluster.resume();
        cluster
    }

    pub fn start_with_prepared_transactions() -> Self {
        let mut cluster = Self::create("host");
        cluster.shell("echo 'max_prepared_transactions = 1' >> data/postgresql.conf");
        cluster.resume();
        cluster
    }

    /// Has a locale of this name whose currency has no decimal places.
    pub fn start_with_locale_without_cents(name: &str) -> Self {
        let mut cluster = Self::create("host");
        cluster.shell(&format!("localedef -i ja_JP -f UTF-8 ./{name}"));
        cluster.locales = Some(cluster.folder.clone());
        cluster.resume();
        cluster
    }

    /// Takes SCRAM logins over TLS only. `name` is the certificate's, such as `IP:127.0.0.1`.
    pub fn start_with_tls(name: &str) -> Self {
        let mut cluster = Self::create("hostssl");
        cluster.create_authority("ca");
        cluster.shell(&format!(
            "openssl req -new {NEW_KEY} -subj /CN=server -keyout data/server.key -out server.csr
             echo 'subjectAltName = {name}' > server.ext
             openssl x509 -req -days 2 -in server.csr -extfile server.ext -CA ca.crt -CAkey ca.key -CAcreateserial \
                 -out data/server.crt
             echo 'ssl = on' >> data/postgresql.conf"
        ));
        cluster.resume();
        cluster
    }

    /// The path of the certificate that signed the server's.
    pub fn authority(&self) -> String {
        format!("{}/ca.crt", self.folder)
    }

    /// Makes a certificate authority, and returns the path of its certificate.
    pub fn create_authority(&self, name: &str) -> String {
        self.shell(&format!("openssl req -x509 -days 2 {NEW_KEY} -subj /CN={name} -keyout {name}.key -out {name}.crt"));
        format!("{}/{name}.crt", self.folder)
    }

    /// Admits the role by certificate alone, and returns the URL parameters that name one.
    pub fn certify(&self, role: &str) -> String {
        self.shell(&format!(
            "openssl req -new {NEW_KEY} -subj /CN={role} -keyout client.key -out client.csr
             openssl x509 -req -days 2 -in client.csr -CA ca.crt -CAkey ca.key -out client.crt
             sed -i '1i hostssl all,replication {role} 127.0.0.1/32 cert' data/pg_hba.conf
             echo \"ssl_ca_file = '../ca.crt'\" >> data/postgresql.conf"
        ));
        self.server().sql("SELECT pg_reload_conf()");
        eventually("the settings are read", || self.server().holds("SELECT current_setting('ssl_ca_file') <> ''"));
        format!("sslcert={0}/client.crt&sslkey={0}/client.key", self.folder)
    }

    pub fn create_tablespace(&self, name: &str) {
        self.shell(&format!("mkdir {name}"));
        self.server().sql(&format!("CREATE TABLESPACE {name} LOCATION '{}/{name}'", self.folder));
    }

    /// The superuser's login.
    pub fn server(&self) -> Database {
        Database::new(format!("postgres://postgres:{}@127.0.0.1:{}/postgres", self.password, self.port))
    }

    /// This cluster as both publisher and subscriber, with the shared broker.
    pub fn servers(&self) -> Stack {
        Stack { publisher: self.server(), subscriber: self.server(), ..Stack::shared() }
    }

    /// An immediate shutdown, which the next start treats as a crash.
    pub fn crash(&mut self) {
        if let Some(postmaster) = self.postmaster.take() {
            postmaster.signal(Signal::Quit);
            postmaster.try_finish();
        }
    }

    /// Starts the server, always on the same port.
    pub fn resume(&mut self) {
        let (data, port, server) = (format!("{}/data", self.folder), self.port.to_string(), self.server());
        let mut command = as_owner(&["postgres", "-D", &data, "-p", &port]);
        let postmaster = Process::spawn(command.envs(self.locales.iter().map(|folder| ("LOCPATH", folder))), "");
        let postmaster = self.postmaster.insert(postmaster);
        eventually("the cluster takes connections", || {
            assert!(postmaster.is_running(), "PostgreSQL ended: {}", postmaster.finish());
            postmaster.stderr().contains("ready to accept") && server.try_sql("SELECT").is_ok()
        });
    }

    /// A copy of the files, slots included, that is not started. This cluster crashes for it, and resumes.
    pub fn copy(&mut self) -> Self {
        self.crash();
        let copy = Self::without_data(self.password.clone());
        copy.shell(&format!("cp -Rp '{}/data' data", self.folder));
        self.resume();
        copy
    }

    /// Goes back to the files of a [`copy`](Self::copy), on the same port.
    pub fn restore(&mut self, mut copy: Self) {
        self.crash();
        std::mem::swap(&mut self.folder, &mut copy.folder);
        self.resume();
    }

    /// Starts a stopped cluster on a new timeline, which forks where its WAL ends.
    pub fn promote(&mut self) {
        // The server takes read-only connections while it searches the archive, which is slow here as it is in life.
        self.shell(
            "touch data/recovery.signal
             echo \"restore_command = 'sleep 0.2; false'\" >> data/postgresql.conf",
        );
        self.resume();
        eventually("the cluster takes writes", || self.server().holds("SELECT NOT pg_is_in_recovery()"));
    }

    /// A streaming standby on a physical slot, which keeps copies of failover slots. It needs PostgreSQL 17.
    pub fn start_standby(&self, slot: &str) -> Self {
        let mut standby = Self::without_data(self.password.clone());
        standby.shell(&format!(
            "pg_basebackup -d {} -D data --checkpoint fast --no-sync --write-recovery-conf --create-slot --slot {slot}
             printf 'sync_replication_slots = on\\nhot_standby_feedback = on\\n' >> data/postgresql.conf",
            self.server().url()
        ));
        standby.resume();
        standby
    }

    /// A standby that only stores the WAL, and confirms each commit at once.
    pub fn start_receiver(&self) -> Process {
        let folder = format!("{}/received", self.folder);
        std::fs::create_dir(&folder).unwrap();
        let mut receiver = postgres_tool("pg_receivewal");
        Process::spawn(receiver.args(["--synchronous", "--directory", &folder, "--dbname", self.server().url()]), "")
    }

    fn without_data(password: String) -> Self {
        let template = format!("{}/cluster.XXXXXX", scratch().display());
        let folder = Process::spawn(&mut as_owner(&["mktemp", "-d", &template]), "").finish().exits(0).stdout;
        Self { folder: folder.trim().to_owned(), port: free_port(), password, locales: None, postmaster: None }
    }

    fn create(connection_type: &str) -> Self {
        let cluster = Self::without_data(format!("{:032x}", fastrand::u128(..)));
        cluster.shell(&format!(
            "echo {} > password
             initdb -D data --no-sync -U postgres --pwfile password --auth scram-sha-256 --encoding UTF8 --locale C
             echo \"{SETTINGS}\" >> data/postgresql.conf
             echo '{connection_type} all,replication all 127.0.0.1/32 scram-sha-256' > data/pg_hba.conf",
            cluster.password
        ));
        cluster
    }

    fn shell(&self, commands: &str) {
        let script = format!("umask 077; cd '{}'\n{commands}", self.folder);
        Process::spawn(&mut as_owner(&["sh", "-e"]), &script).finish().exits(0);
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.crash();
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}

/// PostgreSQL refuses to run as root, and to read a key that another user owns.
fn as_owner(arguments: &[&str]) -> Command {
    let mut command = script();
    command.arg("pg-run").args(arguments);
    command
}

/// Below the usual ephemeral range, where a client's connection could take it while the server is down.
pub fn free_port() -> u16 {
    // A port that was given out may be idle for a while.
    static GIVEN: Mutex<Vec<u16>> = Mutex::new(Vec::new());
    let mut given = GIVEN.lock().unwrap_or_else(PoisonError::into_inner);
    let mut candidates = std::iter::repeat_with(|| fastrand::u16(10_000..30_000)).take(1000);
    let port = candidates.find(|port| !given.contains(port) && TcpListener::bind(("127.0.0.1", *port)).is_ok());
    given.extend(port);
    port.expect("a port is free")
}
