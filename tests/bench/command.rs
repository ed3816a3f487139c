//! Timing a `walrace` command that ends by itself.

use std::fs;
use std::thread::sleep;
use std::time::Instant;

use walrace_tests::{Process, Rig, patience};

use crate::interrupt;
use crate::race::POLL_INTERVAL;

pub(crate) struct Cost {
    pub(crate) seconds: f64,
    pub(crate) peak_bytes: u64,
}

/// Panics unless the command exits 0, and at once if a service that it `needs` ends first.
pub(crate) fn measure(rig: &Rig, arguments: &[&str], needs: &[&Process]) -> Cost {
    let (began, limit) = (Instant::now(), patience());
    let command = rig.spawn(&[arguments, &["--timeout", &format!("{}s", limit.as_secs())]].concat());
    let mut peak_bytes = 0;
    while command.is_running() {
        interrupt::check();
        assert!(began.elapsed() < limit, "timed out waiting for `walrace {}`", arguments.join(" "));
        assert!(needs.iter().all(|service| service.is_running()), "capture or apply has ended");
        peak_bytes = peak_so_far(command.pid()).unwrap_or(peak_bytes);
        sleep(POLL_INTERVAL);
    }
    let seconds = began.elapsed().as_secs_f64();
    command.finish().exits(0);
    Cost { seconds, peak_bytes }
}

/// The kernel forgets the peak when a process exits, which this one may do at any moment.
fn peak_so_far(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(peak.trim_end_matches("kB").trim().parse::<u64>().ok()? * 1024)
}
