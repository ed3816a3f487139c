mod generate;

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value as Json, json};
use walrace_control::Preview;
use walrace_control::{Deployment, is_named};
use walrace_event::{Row, Table, Value};

use crate::config::{Config, read_text};
use crate::failure::Failure;
use crate::terminal::say;

/// Write a subscription's mapping, or see what it does to real rows
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  walrace mapping generate reporting\n  walrace mapping preview reporting customers --rows 5"
)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write a commented mapping from the publication; run again, it keeps your edits and comments
    #[command(after_help = "Example:\n  walrace mapping generate reporting")]
    Generate { subscription: String },
    /// Show some of the publisher's rows, before and after the mapping
    #[command(after_help = "Example:\n  walrace mapping preview reporting public.customers")]
    Preview {
        subscription: String,
        /// The schema may be left out [default: all that the mapping covers]
        #[arg(value_name = "TABLE")]
        tables: Vec<String>,
        /// How many rows of each table
        #[arg(long, default_value = "3", value_parser = clap::value_parser!(u16).range(1..=1000))]
        rows: u16,
        /// Print one JSON object for each row and target
        #[arg(long)]
        json: bool,
    },
}

pub(super) async fn run(config: Arc<Config>, arguments: Arguments) -> Result<(), Failure> {
    let deployment = &Deployment::new(config.clone());
    match arguments.action {
        Action::Generate { subscription } => write(&config, deployment, &subscription).await,
        Action::Preview { subscription, tables, rows, json } => {
            preview(deployment, &subscription, &tables, rows.into(), json).await
        }
    }
}

/// The mapping itself is not loaded: it may be missing, or name a column that has gone.
async fn write(config: &Config, deployment: &Deployment, name: &str) -> Result<(), Failure> {
    let section = config.subscription(name)?;
    let named = config.mapping_path(&section)?;
    let path: PathBuf = named.clone().unwrap_or_else(|| config.folder().join(format!("{name}.toml")));
    let mut tables = deployment.capture(&section.publication)?.tables().await?;
    tables.sort_by_key(|table| table.to_string());
    let failed = |error: std::io::Error| Failure::Failed(format!("cannot update {}: {error}", path.display()));
    let before = match read_text(&path) {
        Ok(_) if named.is_none() => {
            return Err(Failure::Usage(format!(
                "{} exists; if it is this subscription's, name it with `mapping = ...`",
                path.display()
            )));
        }
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => String::new(),
        read => read.map_err(failed)?,
    };
    let after = generate::refresh(&before, &tables)
        .map_err(|problem| Failure::Usage(format!("{}: {problem}", path.display())))?;
    if after == before {
        return Ok(say!("{} is up to date", path.display())?);
    }
    // Renamed into place, so that a full disk cannot cost the user's edits.
    let new = path.with_extension("toml.new");
    std::fs::write(&new, after).and_then(|()| std::fs::rename(&new, &path)).map_err(failed)?;
    say!("wrote {}", path.display())?;
    if before.trim().is_empty() {
        say!("it is a draft: edit it, and then delete its `draft` line")?;
    }
    if named.is_none() {
        say!("to use it, add under [subscriptions.{name}]:  mapping = \"{name}.toml\"")?;
    }
    Ok(())
}

async fn preview(
    deployment: &Deployment,
    name: &str,
    wanted: &[String],
    rows: usize,
    as_json: bool,
) -> Result<(), Failure> {
    let subscription = deployment.subscription(name)?;
    let is_wanted = |table: &Table| {
        subscription.settings.mapping.covers(table)
            && (wanted.is_empty() || wanted.iter().any(|name| is_named(&table.table_name(), name)))
    };
    let samples = deployment.capture(&subscription.settings.publication)?.sample(is_wanted, rows).await?;
    if let Some(unknown) =
        wanted.iter().find(|name| !samples.iter().any(|(table, _)| is_named(&table.table_name(), name)))
    {
        return Err(Failure::Usage(format!("{unknown} is not a published table that the mapping covers")));
    }
    for (source, text) in samples {
        for Preview { target, rows: pairs } in subscription.preview(&source, &text)? {
            if !as_json {
                say!("{source} -> {target}{}", if pairs.is_empty() { " (no rows)" } else { "" })?;
            }
            for (before, after) in pairs {
                let (before, after) = (object(&source, &before), after.map(|after| object(&target, &after)));
                match after {
                    _ if as_json => say!(
                        "{}",
                        json!({"source": source.to_string(), "target": target.to_string(), "before": before, "after": after})
                    )?,
                    Some(after) => say!("  before  {before}\n  after   {after}")?,
                    None => say!("  before  {before}\n  after   (left out)")?,
                }
            }
        }
    }
    Ok(())
}

fn object(table: &Table, row: &Row) -> Json {
    table
        .carried()
        .zip(row.iter().map(Value::to_text))
        .map(|(column, text)| (column.name.clone(), Json::from(text)))
        .collect()
}
