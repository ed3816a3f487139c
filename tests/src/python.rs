//! The repository's Python programs.

use std::process::Command;

use crate::{Process, repository};

/// Paths start at the root of the checkout.
pub fn python(script: &str, arguments: &[&str]) -> Process {
    let mut command = Command::new(repository().join("deploy/local/python"));
    Process::spawn(command.arg(script).args(arguments).current_dir(repository()), "")
}
