//! The `walrace` binary: configuration, commands, HTTP and logging.

mod arguments;
mod commands;
mod config;
mod deployment;
mod failure;
mod http;
mod logging;
mod terminal;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;

use crate::arguments::Arguments;

/// Batches are allocated on one thread and freed on another, which the system's allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Each reader of a topic keeps a blocking thread, and a subscription has up to four.
const MOST_BLOCKING_THREADS: usize = 4096;
/// A thread that is waiting on an unreachable broker is not worth waiting for.
const THREAD_GRACE: Duration = Duration::from_millis(20);

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    logging::start(&arguments);
    let runtime =
        tokio::runtime::Builder::new_multi_thread().max_blocking_threads(MOST_BLOCKING_THREADS).enable_all().build();
    let done = runtime.map_err(failure::Failure::from).and_then(|runtime| {
        let done = runtime.block_on(commands::run(arguments));
        runtime.shutdown_timeout(THREAD_GRACE);
        done
    });
    done.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}
