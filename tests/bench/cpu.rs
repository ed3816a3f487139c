//! CPU seconds, from `/proc`.

use std::fs;

use walrace_tests::Stack;

/// Linux reports times in this unit whatever the kernel's own tick is.
const TICKS_PER_SECOND: f64 = 100.0;

pub(crate) const SERVERS: [Server; 3] = [
    Server { heading: "Publisher CPU", pid_file: "publisher/postmaster.pid" },
    Server { heading: "Broker CPU", pid_file: "kafka.pid" },
    Server { heading: "Subscriber CPU", pid_file: "subscriber/postmaster.pid" },
];

/// Counted whole, because the walsenders and workers of a first copy have gone by the time it ends.
pub(crate) struct Server {
    pub(crate) heading: &'static str,
    pid_file: &'static str,
}

impl Server {
    /// Since the server started. None unless it is the local stack's.
    pub(crate) fn seconds(&self) -> Option<f64> {
        let text = fs::read_to_string(Stack::folder()?.join(self.pid_file)).ok()?;
        seconds(text.lines().next()?.parse().ok()?)
    }
}

/// User and system time of a process and its children, living or not.
pub(crate) fn seconds(pid: u32) -> Option<f64> {
    loop {
        let before = Stat::read(pid)?;
        let pids = fs::read_dir("/proc").ok()?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let children = pids.filter_map(Stat::read).filter(|stat| stat.parent == u64::from(pid));
        let living: u64 = children.map(|child| child.own + child.reaped).sum();
        // A child that was reaped during the scan may have been missed.
        if Stat::read(pid)?.reaped == before.reaped {
            return Some((before.own + before.reaped + living) as f64 / TICKS_PER_SECOND);
        }
    }
}

struct Stat {
    parent: u64,
    own: u64,
    reaped: u64,
}

impl Stat {
    fn read(pid: u32) -> Option<Self> {
        let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        // The second field is a name in brackets, which may hold spaces.
        let from_third: Vec<_> = text.rsplit_once(')')?.1.split_whitespace().collect();
        let field = |number: usize| from_third.get(number - 3)?.parse::<u64>().ok();
        Some(Self { parent: field(4)?, own: field(14)? + field(15)?, reaped: field(16)? + field(17)? })
    }
}
