//! A database on a stack's MariaDB, removed on drop.

use std::path::Path;
use std::process::Command;

use crate::{PrivateStack, Process, setting};

pub struct MariaDb {
    /// The superuser's URL.
    server: String,
    programs: String,
    name: String,
}

impl MariaDb {
    /// Its default collation ignores case and trailing spaces.
    pub fn create(name: &str) -> Self {
        Self::from_settings(setting, name)
    }

    pub fn create_on(stack: &PrivateStack, name: &str) -> Self {
        Self::from_settings(|name| stack.setting(name), name)
    }

    pub fn url(&self) -> String {
        format!("{}/{}", self.server.rsplit_once('/').expect("MYSQL_URL names a database").0, self.name)
    }

    /// Runs a script, and returns its rows as lines of `|`-separated values.
    #[track_caller]
    pub fn sql(&self, script: &str) -> String {
        self.try_sql(script).unwrap()
    }

    pub fn try_sql(&self, script: &str) -> Result<String, String> {
        self.run(&format!("USE {}; {script}", self.name))
    }

    /// Starts a script without waiting for it.
    pub fn background(&self, script: &str) -> Process {
        self.spawn(&format!("USE {}; {script}", self.name))
    }

    fn from_settings(setting: impl Fn(&str) -> String, name: &str) -> Self {
        let database = Self { server: setting("MYSQL_URL"), programs: setting("MYSQL_BIN"), name: name.to_owned() };
        database.run(&format!("CREATE DATABASE {name} COLLATE utf8mb4_general_ci")).unwrap();
        database
    }

    fn run(&self, script: &str) -> Result<String, String> {
        let output = self.spawn(script).try_finish().ok_or("it did not finish")?;
        if output.status.success() { Ok(output.stdout.replace('\t', "|")) } else { Err(output.stderr) }
    }

    fn spawn(&self, script: &str) -> Process {
        let parts: Vec<_> = self.server.split([':', '@', '/']).filter(|part| !part.is_empty()).collect();
        let [_, user, password, host, port, _] = parts[..] else {
            panic!("MYSQL_URL is not mysql://USER:PASSWORD@HOST:PORT/DATABASE");
        };
        let mut command = Command::new(Path::new(&self.programs).join("mariadb"));
        command.args([
            "--no-defaults",
            "--skip-ssl",
            "--default-character-set=utf8mb4",
            "-BN",
            "-u",
            user,
            "-h",
            host,
            "-P",
            port,
        ]);
        Process::spawn(command.env("MYSQL_PWD", password), script)
    }
}

impl Drop for MariaDb {
    fn drop(&mut self) {
        if let Err(error) = self.run(&format!("SET lock_wait_timeout = 30; DROP DATABASE {}", self.name)) {
            eprintln!("could not drop {} on MariaDB: {error}", self.name);
        }
    }
}
