use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use walrace_capture::{PublicationChange, Publications, Selection};
use walrace_control::Destination;
use walrace_event::Operations;
use walrace_postgres::{Server, without_password};

use crate::config::{Config, DEFAULT_PATH};
use crate::failure::Failure;
use crate::terminal::{say, shell_word};

/// Write a first configuration, without passwords
///
/// It never overwrites a file, and touches no server unless given --create-publication.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  walrace init postgres://walrace@db/shop --to postgres://walrace@reports/shop --tables customers,orders
  walrace init \"$PUBLISHER_URL\" --to \"$SUBSCRIBER_URL\" --brokers kafka:9092 --create-publication")]
pub(crate) struct Arguments {
    /// The database to replicate
    publisher_url: String,
    /// Caught here because the parser's own complaint would repeat it, password and all.
    #[arg(hide = true)]
    stray: Vec<String>,
    /// The database to write to
    #[arg(long, value_name = "URL")]
    to: String,
    /// The tables to publish [default: all]
    #[arg(long, value_name = "TABLE", num_args = 1.., value_delimiter = ',')]
    tables: Vec<String>,
    /// Kafka's host:port pairs, with commas between [default: no Kafka, and the log in a file beside the configuration]
    #[arg(long)]
    brokers: Option<String>,
    /// The publication's name [default: the database's]
    #[arg(long, value_name = "NAME")]
    publication: Option<String>,
    /// The subscription's name
    #[arg(long, value_name = "NAME", default_value = "replica")]
    subscription: String,
    /// Create the publication too. The role must own the tables, or for all tables be a superuser
    #[arg(long)]
    create_publication: bool,
}

const PASSWORDS: &str = "\
The file holds no passwords. Supply each one that is needed in either way:
  - a line in ~/.pgpass, with mode 0600:  HOST:PORT:DATABASE:USER:PASSWORD
  - a variable or a file in the URL:      postgres://USER:${PASSWORD}@HOST/DATABASE, or ${file:PATH}";

const EMBEDDED: &str = "\
# With no Kafka, the log is a file beside this one. To move or limit it:
# [embedded]
# path = \"walrace.data\"
# max_size = \"10GiB\"";

pub(super) async fn run(config: Option<&Path>, arguments: Arguments) -> Result<(), Failure> {
    if !arguments.stray.is_empty() || arguments.tables.iter().any(|table| table.contains("://")) {
        return Err(Failure::Usage("give one URL for the publisher, and the subscriber's after --to".to_owned()));
    }
    if arguments.brokers.as_ref().is_some_and(|brokers| brokers.contains('@')) {
        return Err(Failure::Usage("--brokers takes host:port pairs; credentials go in [kafka.properties]".to_owned()));
    }
    let publisher =
        Server::parse(&arguments.publisher_url).map_err(|error| Failure::Usage(format!("PUBLISHER_URL: {error}")))?;
    Destination::parse(&arguments.to, Path::new("")).map_err(|error| Failure::Usage(format!("--to: {error}")))?;
    let publication = arguments.publication.as_deref().unwrap_or(publisher.database());
    let tables: Vec<_> = arguments.tables.iter().map(|t| t.trim().to_owned()).filter(|t| !t.is_empty()).collect();

    let path = config.unwrap_or(Path::new(DEFAULT_PATH));
    write_new(path, &starter(&arguments, publication))?;
    // A closed output must not leave the work half done.
    _ = say!("wrote {}\n\n{PASSWORDS}\n", path.display());

    let walrace = match config {
        Some(path) => format!("walrace --config {}", shell_word(&path.display().to_string())),
        None => "walrace".to_owned(),
    };
    let mut steps = vec![format!("{walrace} check"), format!("{walrace} run")];
    if arguments.create_publication {
        let selection = (!tables.is_empty()).then(|| Selection { tables, ..Selection::default() });
        create(&publisher, publication, selection).await.map_err(|error| {
            Failure::Failed(format!("{error}\nThe file stays; go on with `{walrace} publication create`."))
        })?;
        say!("created the publication \"{publication}\"\n")?;
    } else {
        let words: Vec<_> = tables.iter().map(|table| shell_word(table)).collect();
        let (scope, role) = match words.is_empty() {
            true => ("--all-tables".to_owned(), "a superuser"),
            false => (words.join(" "), "the tables' owner"),
        };
        let hint = format!("unless it exists. If your role is not {role}, add --sql and hand that on");
        steps.insert(0, format!("{walrace} publication create {} {scope}\n      # {hint}", shell_word(publication)));
    }
    Ok(say!("Next:\n  {}", steps.join("\n  "))?)
}

async fn create(publisher: &Server, name: &str, selection: Option<Selection>) -> Result<(), walrace_capture::Error> {
    let publications = Publications::connect(publisher).await?;
    let change = PublicationChange::Create { selection, operations: Operations::ALL, via_root: false };
    publications.execute(&publications.plan(name, &change).await?).await
}

fn starter(arguments: &Arguments, publication: &str) -> String {
    let log = match &arguments.brokers {
        Some(brokers) => format!("[kafka]\nbrokers = {}", value(brokers)),
        None => EMBEDDED.to_owned(),
    };
    format!(
        "# In a string, ${{NAME}} reads the environment and ${{file:PATH}} a file.\n\
         # Passwords can come that way, or from ~/.pgpass.\n\n\
         {log}\n\n\
         [publisher]\nurl = {}\n\n\
         [publications.{}]\n\n\
         [subscriptions.{}]\npublication = {}\nurl = {}\n\
         # initial = \"copy\"      # first start only: copy (refuses a table with rows) | truncate | none\n\
         # on_conflict = \"stop\"  # stop | overwrite | skip\n",
        value(&without_password(&arguments.publisher_url)),
        key(publication),
        key(&arguments.subscription),
        value(publication),
        value(&without_password(&arguments.to)),
    )
}

/// Leaves no file behind that Walrace would refuse.
fn write_new(path: &Path, text: &str) -> Result<(), Failure> {
    let cannot = |error| Failure::Failed(format!("cannot write {}: {error}", path.display()));
    let mut file = File::create_new(path).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => {
            Failure::Failed(format!("{} exists already; edit it, or name another with --config FILE", path.display()))
        }
        _ => cannot(error),
    })?;
    let load = || Config::load(Some(path)).and_then(|config| config.kafka().map(drop));
    file.write_all(text.as_bytes())
        .map_err(cannot)
        .and_then(|()| Ok(load()?))
        .inspect_err(|_| _ = fs::remove_file(path))
}

fn value(text: &str) -> String {
    string(&text.replace("${", "$${"))
}

fn key(name: &str) -> String {
    let bare = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if bare { name.to_owned() } else { string(name) }
}

/// TOML takes every escape that JSON writes.
fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
