//! The command line.

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use crate::commands::Command;

/// Replicates PostgreSQL publications: whole transactions, in order, exactly once.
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
