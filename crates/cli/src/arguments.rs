//! The command line.

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueEnum};

use crate::commands::{
    check, completions, cutover, init, mapping, publication, reset, resume, resync, serve, status, tail, teardown,
    verify, wait,
};

/// Replicates PostgreSQL publications through Kafka: whole transactions, in order, exactly once.
#[derive(Parser)]
#[command(name = "walrace", version, after_help = EXAMPLES)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// The configuration file [default: walrace.toml]
    #[arg(long, global = true, env = "WALRACE_CONFIG", value_name = "FILE", help_heading = "Global options")]
    pub(crate) config: Option<PathBuf>,
    /// The least severe messages to log [default: info for the services, else warn]
    #[arg(long, global = true, env = "WALRACE_LOG_LEVEL", value_name = "LEVEL", help_heading = "Global options")]
    pub(crate) log_level: Option<LogLevel>,
    /// How to write logs, which go to standard error
    #[arg(
        long,
        global = true,
        env = "WALRACE_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        help_heading = "Global options"
    )]
    pub(crate) log_format: LogFormat,
}

const EXAMPLES: &str = "\
Examples:
  walrace init postgres://db/shop --to postgres://reports/shop
  walrace check   find what would fail, and how to mend it
  walrace run     replicate until stopped
  walrace status  show lag, tables and errors
  walrace wait    return once everything committed so far has arrived

Exit status: 0 done, 1 failed, 2 wrong usage or configuration, 3 verify found differences.";

#[derive(Subcommand)]
pub(crate) enum Command {
    Init(init::Arguments),
    Check(check::Arguments),
    /// Run capture and apply in one process
    #[command(after_help = "Example:\n  walrace run --config /etc/walrace.toml --log-format json")]
    Run(serve::Arguments),
    /// Read publications into Kafka. A second instance stands by
    #[command(after_help = "Examples:\n  walrace capture\n  walrace capture shop")]
    Capture {
        /// [default: all in the configuration]
        #[arg(value_name = "PUBLICATION")]
        publications: Vec<String>,
        #[command(flatten)]
        serving: serve::Arguments,
    },
    /// Write from Kafka to subscribers. A second instance stands by
    #[command(after_help = "Examples:\n  walrace apply\n  walrace apply reporting")]
    Apply {
        /// [default: all in the configuration]
        #[arg(value_name = "SUBSCRIPTION")]
        subscriptions: Vec<String>,
        #[command(flatten)]
        serving: serve::Arguments,
    },
    Wait(wait::Arguments),
    Status(status::Arguments),
    Publication(publication::Arguments),
    Tail(tail::Arguments),
    Mapping(mapping::Arguments),
    Verify(verify::Arguments),
    Cutover(cutover::Arguments),
    Resume(resume::Arguments),
    Resync(resync::Arguments),
    Reset(reset::Arguments),
    Teardown(teardown::Arguments),
    Completions(completions::Arguments),
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

impl Command {
    pub(crate) fn is_service(&self) -> bool {
        matches!(self, Self::Run(_) | Self::Capture { .. } | Self::Apply { .. })
    }
}
