//! What the figures were measured on.

use std::{fs, thread};

use walrace_tests::Stack;

pub(crate) fn describe() -> String {
    let processor = field("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.to_owned());
    let cores = thread::available_parallelism().unwrap();
    let memory = field("/proc/meminfo", "MemTotal").expect("Linux reports its memory");
    let gibibytes = memory.trim_end_matches(" kB").parse::<f64>().unwrap() / f64::from(1 << 20);
    let stack = Stack::shared();
    let [publisher, subscriber] = [stack.publisher, stack.subscriber].map(|server| server.sql("SHOW server_version"));
    let versions = if publisher == subscriber { publisher } else { format!("{publisher} to {subscriber}") };
    format!("{processor}, {cores} logical cores, {gibibytes:.0} GiB of memory. PostgreSQL {versions}.")
}

fn field(path: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    let (_, value) = text.lines().filter_map(|line| line.split_once(':')).find(|(key, _)| key.trim() == name)?;
    Some(value.trim().to_owned())
}
