mod text;

use std::io::{self, IsTerminal};
use std::time::Duration;

use tokio::time::MissedTickBehavior;
use walrace_control::Deployment;

pub(super) use self::text::retention_left;
use crate::failure::Failure;
use crate::terminal::{Screen, say};

const REFRESH: Duration = Duration::from_secs(1);

/// Show each hop's lag and rate, the time to catch up, the slot, the tables' states and the last error
///
/// It shows what it can when a server is down, and exits with 0 whatever it finds.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  walrace status
  walrace status reporting --watch
  walrace status --json | jq '.subscriptions[].lag_seconds'")]
pub(crate) struct Arguments {
    /// [default: all in the configuration]
    #[arg(value_name = "SUBSCRIPTION")]
    subscriptions: Vec<String>,
    /// Refresh every second until interrupted
    #[arg(long, short)]
    watch: bool,
    /// List every table with its state
    #[arg(long)]
    tables: bool,
    /// Print the result as JSON, one line for each refresh
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(deployment: &Deployment, arguments: Arguments) -> Result<(), Failure> {
    let mut reader = deployment.status_reader(&arguments.subscriptions)?;
    let screen = (arguments.watch && !arguments.json && io::stdout().is_terminal()).then(Screen::stdout).flatten();
    let mut ticks = tokio::time::interval(REFRESH);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let overview = reader.read(arguments.watch).await;
        let text = || text::lines(&overview, arguments.tables).join("\n");
        match &screen {
            Some(screen) => screen.show(text()),
            None if arguments.json => say!("{}", serde_json::json!(overview))?,
            None => say!("{}{}", text(), if arguments.watch { "\n" } else { "" })?,
        }
        if !arguments.watch {
            return Ok(());
        }
    }
}
