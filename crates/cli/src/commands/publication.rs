use clap::{Args, Subcommand, ValueEnum};
use serde_json::json;
use walrace_capture::{Listing, PublicationChange, Publications, Selection};
use walrace_control::Configuration;
use walrace_event::Operations;

use crate::config::Config;
use crate::failure::Failure;
use crate::terminal::{confirm, say, shell_word};

/// Create, change and list the publisher's publications
///
/// Plain SQL works as well, but these refuse what would make the application's updates and deletes fail.
#[derive(Args)]
#[command(after_help = "Examples:\n  walrace publication create shop customers orders\n  walrace publication list")]
pub(crate) struct Arguments {
    #[command(subcommand)]
    action: Action,
    /// One of [publishers], for a publication that the configuration lacks [default: [publisher]]
    #[arg(long, value_name = "NAME", global = true)]
    publisher: Option<String>,
}

#[derive(Subcommand)]
enum Action {
    /// Create a publication
    #[command(after_help = "Examples:
  walrace publication create shop customers orders
  walrace publication create archive events --publish insert
  walrace publication create shop --all-tables --sql")]
    Create {
        #[command(flatten)]
        target: Target,
        /// Named as in SQL
        #[arg(value_name = "TABLE", required_unless_present = "all_tables")]
        tables: Vec<String>,
        /// Every table, now and in future. It takes a superuser
        #[arg(long, conflicts_with_all = ["tables", "row_filter", "columns"])]
        all_tables: bool,
        #[command(flatten)]
        part: Part,
        /// The operations to publish [default: all]
        #[arg(long, value_name = "OPERATIONS", value_delimiter = ',')]
        publish: Vec<Operation>,
        /// Publish partitions under the name of their root
        #[arg(long)]
        via_root: bool,
    },
    /// Add tables. Subscribers copy them while the others keep flowing
    #[command(after_help = "Examples:
  walrace publication add-table shop invoices
  walrace publication add-table shop customers --columns id,name --where 'id > 1000'")]
    AddTable {
        #[command(flatten)]
        target: Target,
        /// Named as in SQL
        #[arg(value_name = "TABLE", required = true)]
        tables: Vec<String>,
        #[command(flatten)]
        part: Part,
    },
    /// Stop publishing tables. Subscribers keep the rows that they have
    #[command(after_help = "Example:\n  walrace publication remove-table shop invoices")]
    RemoveTable {
        #[command(flatten)]
        target: Target,
        /// Named as in SQL
        #[arg(value_name = "TABLE", required = true)]
        tables: Vec<String>,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Drop a publication. Its slot and topics stay until `walrace teardown`
    #[command(after_help = "Example:\n  walrace publication drop shop")]
    Drop {
        #[command(flatten)]
        target: Target,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// List the database's publications and their tables
    #[command(after_help = "Examples:\n  walrace publication list\n  walrace publication list --json")]
    List {
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(Args)]
struct Target {
    #[arg(value_parser = parse_name)]
    publication: String,
    /// Print the SQL, and change nothing
    #[arg(long)]
    sql: bool,
}

#[derive(Args)]
struct Part {
    /// Publish only the rows of each table for which this SQL holds
    #[arg(long = "where", value_name = "CONDITION")]
    row_filter: Option<String>,
    /// Publish only these columns of each table, in their exact case
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    columns: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Operation {
    Insert,
    Update,
    Delete,
    Truncate,
}

pub(super) async fn run(config: &Config, arguments: Arguments) -> Result<(), Failure> {
    let (chosen, sections) = (arguments.publisher.as_deref(), config.publications(&[])?);
    let (Target { publication, sql }, change, yes) = match arguments.action {
        Action::List { json } => {
            let names: Vec<_> = config.publisher_names().collect();
            let name = if let (None, [only]) = (chosen, &names[..]) { *only } else { chosen };
            let own = sections.iter().filter(|section| config.publisher_of(&section.name) == name);
            let configured = own.map(|section| config.source_name(&section.name)).collect::<Result<Vec<_>, _>>()?;
            return list(&Publications::connect(&config.publisher(name)?).await?.list().await?, &configured, json);
        }
        Action::Create { target, tables, all_tables, part, publish, via_root } => {
            let selection = (!all_tables).then(|| part.of(tables));
            (target, PublicationChange::Create { selection, operations: operations(&publish), via_root }, true)
        }
        Action::AddTable { target, tables, part } => (target, PublicationChange::Add(part.of(tables)), true),
        Action::RemoveTable { target, tables, yes } => (target, PublicationChange::Remove(tables), yes),
        Action::Drop { target, yes } => (target, PublicationChange::Drop, yes),
    };
    let is_configured = sections.iter().any(|it| it.name == publication)
        && chosen.is_none_or(|name| config.publisher_of(&publication) == Some(name));
    let (publisher, source) = match is_configured {
        true => config.source(&publication)?,
        false => (config.publisher(chosen)?, publication.clone()),
    };
    let publications = Publications::connect(&publisher).await?;
    let statement = publications.plan(&source, &change).await?;
    if sql {
        return Ok(say!("{statement}")?);
    }
    let step = format!("run on {publisher}: {statement}");
    match change {
        PublicationChange::Remove(_) => {
            confirm(&[step, "leave those tables on every subscriber as they are, no longer updated".to_owned()], yes)?
        }
        PublicationChange::Drop => confirm(&[step, "stop its capture, and so every subscription".to_owned()], yes)?,
        _ => {}
    }
    publications.execute(&statement).await?;
    say!("done: {statement}")?;

    match change {
        PublicationChange::Drop if is_configured => {
            say!("its slot holds WAL until you run: walrace teardown --publication {}", shell_word(&publication))?
        }
        PublicationChange::Create { selection, operations, .. } => {
            if selection.is_none() && (operations.update || operations.delete) {
                say!("from now on, a new table needs a primary key or replica identity to take updates and deletes")?;
            }
            if !is_configured {
                say!("to capture it, add [publications.{}] to the configuration", json!(publication))?;
            }
        }
        _ => {}
    }
    Ok(())
}

fn list(listings: &[Listing], configured: &[String], json: bool) -> Result<(), Failure> {
    if json {
        let object = |listing: &Listing| {
            json!({
                "name": listing.name,
                "configured": configured.contains(&listing.name),
                "all_tables": listing.all_tables,
                "operations": listing.operations.names(),
                "tables": listing.tables,
            })
        };
        return Ok(say!("{}", json!({"publications": listings.iter().map(object).collect::<Vec<_>>()}))?);
    }
    if listings.is_empty() {
        say!("the database has no publications; make one with `walrace publication create`")?;
    }
    for listing in listings {
        let scope = if listing.all_tables { " of all tables" } else { "" };
        let unused = if configured.contains(&listing.name) { "" } else { " (not in the configuration)" };
        say!("{}: {}{scope}{unused}", listing.name, listing.operations.names().join(", "))?;
        listing.tables.iter().try_for_each(|table| say!("  {table}"))?;
    }
    Ok(())
}

impl Part {
    fn of(self, tables: Vec<String>) -> Selection {
        let columns = self.columns.iter().map(|column| column.trim().to_owned()).collect();
        Selection { tables, row_filter: self.row_filter, columns }
    }
}

fn operations(chosen: &[Operation]) -> Operations {
    let has = |operation| chosen.is_empty() || chosen.contains(&operation);
    Operations {
        insert: has(Operation::Insert),
        update: has(Operation::Update),
        delete: has(Operation::Delete),
        truncate: has(Operation::Truncate),
    }
}

/// PostgreSQL would silently cut a longer name short.
fn parse_name(name: &str) -> Result<String, &'static str> {
    if (1..=63).contains(&name.len()) { Ok(name.to_owned()) } else { Err("a publication's name has 1 to 63 bytes") }
}
