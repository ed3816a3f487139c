//! A database on the stack's MariaDB, removed on drop.

use std::path::Path;
use std::process::Command;

use walrace_tests::{Output, Process, setting};

pub(crate) struct MariaDb {
    name: String,
}

impl MariaDb {
    pub(crate) fn create(name: &str) -> Self {
        client(&format!("CREATE DATABASE {name}")).exits(0);
        Self { name: name.to_owned() }
    }

    pub(crate) fn url(&self) -> String {
        format!("{}/{}", setting("MYSQL_URL").rsplit_once('/').expect("MYSQL_URL names a database").0, self.name)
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
    command.args(["--no-defaults", "-u", user, "-h", host, "-P", port]).env("MYSQL_PWD", password);
    Process::spawn(&mut command, script).finish()
}
