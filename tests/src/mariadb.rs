//! A database on the stack's MariaDB, removed on drop.

use std::path::Path;
use std::process::Command;

use crate::{Output, Process, setting};

pub struct MariaDb {
    name: String,
}

impl MariaDb {
    /// Its default collation ignores case and trailing spaces.
    pub fn create(name: &str) -> Self {
        client(&format!("CREATE DATABASE {name} COLLATE utf8mb4_general_ci")).exits(0);
        Self { name: name.to_owned() }
    }

    pub fn url(&self) -> String {
        format!("{}/{}", setting("MYSQL_URL").rsplit_once('/').expect("MYSQL_URL names a database").0, self.name)
    }

    /// Runs a script, and returns its rows as lines of `|`-separated values.
    #[track_caller]
    pub fn sql(&self, script: &str) -> String {
        client(&format!("USE {}; {script}", self.name)).exits(0).stdout.replace('\t', "|")
    }
}

impl Drop for MariaDb {
    fn drop(&mut self) {
        let output = client(&format!("SET lock_wait_timeout = 30; DROP DATABASE {}", self.name));
        if !output.status.success() {
            eprintln!("could not drop {} on MariaDB: {output}", self.name);
        }
    }
}

fn client(script: &str) -> Output {
    let url = setting("MYSQL_URL");
    let parts: Vec<_> = url.split([':', '@', '/']).filter(|part| !part.is_empty()).collect();
    let [_, user, password, host, port, _] = parts[..] else {
        panic!("MYSQL_URL is not mysql://USER:PASSWORD@HOST:PORT/DATABASE");
    };
    let mut command = Command::new(Path::new(&setting("MYSQL_BIN")).join("mariadb"));
    command.args(["--no-defaults", "--default-character-set=utf8mb4", "-BN", "-u", user, "-h", host, "-P", port]);
    Process::spawn(command.env("MYSQL_PWD", password), script).finish()
}
