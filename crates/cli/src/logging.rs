use std::io::{self, IsTerminal};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::arguments::{Arguments, LogFormat, LogLevel};

pub(crate) fn start(arguments: &Arguments) {
    let default = if arguments.command.is_service() { LogLevel::Info } else { LogLevel::Warn };
    let level = match arguments.log_level.unwrap_or(default) {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    // Only Walrace's own messages: the drivers log query parameters and servers' notices, which hold row values.
    let registry = tracing_subscriber::registry().with(Targets::new().with_target("walrace", level));
    let layer = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    match arguments.log_format {
        LogFormat::Text => {
            registry.with(layer.with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())).init()
        }
        LogFormat::Json => registry.with(layer.json().flatten_event(true).with_span_list(false)).init(),
    }
}
