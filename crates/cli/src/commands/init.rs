mod debezium;

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use walrace_capture::{PublicationChange, Publications, Selection};
use walrace_control::Destination;
use walrace_event::Operations;
use walrace_postgres::{Server, without_password};

use self::debezium::{Choices, Connector};
use crate::config::{Config, DEFAULT_PATH, read_text};
use crate::failure::Failure;
use crate::terminal::{say, shell_word};

/// Write a first configuration, without passwords
///
/// It never overwrites a file, and touches no server unless given --create-publication.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  walrace init postgres://walrace@db/shop --to postgres://walrace@reports/shop --tables customers,orders
  walrace init \"$PUBLISHER_URL\" --to \"$SUBSCRIBER_URL\" --brokers kafka:9092 --create-publication
  walrace init --from-debezium connector.json --brokers kafka:9092")]
pub(crate) struct Arguments {
    /// The database to replicate
    #[arg(required_unless_present = "from_debezium")]
    publisher_url: Option<String>,
    /// Caught here because the parser's own complaint would repeat it, password and all.
    #[arg(hide = true)]
    stray: Vec<String>,
    /// The database to write to
    #[arg(long, value_name = "URL", required_unless_present = "from_debezium")]
    to: Option<String>,
    /// Do what this Debezium connector does. It is JSON or properties
    #[arg(long, value_name = "FILE", conflicts_with_all = ["publisher_url", "tables", "create_publication"])]
    from_debezium: Option<PathBuf>,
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
    let path = config.unwrap_or(Path::new(DEFAULT_PATH));
    let walrace = match config {
        Some(path) => format!("walrace --config {}", shell_word(&path.display().to_string())),
        None => "walrace".to_owned(),
    };
    if let Some(connector) = &arguments.from_debezium {
        return from_debezium(connector, &arguments, path, &walrace);
    }
    let [from, to] = [&arguments.publisher_url, &arguments.to].map(|url| url.as_deref().unwrap_or_default());
    let publisher = Server::parse(from).map_err(|error| Failure::Usage(format!("PUBLISHER_URL: {error}")))?;
    Destination::parse(to, Path::new("")).map_err(|error| Failure::Usage(format!("--to: {error}")))?;
    let publication = arguments.publication.as_deref().unwrap_or(publisher.database());
    let tables: Vec<_> = arguments.tables.iter().map(|t| t.trim().to_owned()).filter(|t| !t.is_empty()).collect();

    write_config(path, &starter(&arguments, [from, to], publication))?;
    // A closed output must not leave the work half done.
    _ = say!("wrote {}\n\n{PASSWORDS}\n", path.display());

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

fn from_debezium(connector: &Path, arguments: &Arguments, path: &Path, walrace: &str) -> Result<(), Failure> {
    let Arguments { subscription, publication, brokers, to, .. } = arguments;
    if to.as_ref().is_some_and(|url| !url.starts_with("kafka://") || url.contains('@')) {
        return Err(Failure::Usage("with --from-debezium, --to takes kafka://HOST:PORT".to_owned()));
    }
    let refuse = |problem: String| Failure::Usage(format!("cannot use {}: {problem}", connector.display()));
    let text = read_text(connector).map_err(|error| refuse(error.to_string()))?;
    let choices =
        Choices { subscription, publication: publication.as_deref(), brokers: brokers.as_deref(), url: to.as_deref() };
    let translation = Connector::parse(&text).and_then(|it| debezium::translate(it, &choices)).map_err(refuse)?;

    let notes: String = translation.notes.iter().map(|note| format!("\n  {note}")).collect();
    let notes = format!("These settings of the connector are not carried over as they were:{notes}");
    write_config(path, &format!("# {}\n\n{}", notes.replace('\n', "\n# "), translation.config))?;
    let mut written = path.display().to_string();
    if let Some(mapping) = translation.mapping {
        let beside = path.with_file_name(format!("{subscription}.toml"));
        write_new(&beside, &mapping.to_string(), "--subscription NAME").inspect_err(|_| _ = fs::remove_file(path))?;
        written += &format!(" and {}", beside.display());
    }
    let next =
        format!("Next, run `{walrace} check`. To take over with no new copy, follow docs/replacing-debezium.md.");
    Ok(say!("wrote {written}\n\n{notes}\n\n{PASSWORDS}\n\n{next}")?)
}

async fn create(publisher: &Server, name: &str, selection: Option<Selection>) -> Result<(), walrace_capture::Error> {
    let publications = Publications::connect(publisher).await?;
    let change = PublicationChange::Create { selection, operations: Operations::ALL, via_root: false };
    publications.execute(&publications.plan(name, &change).await?).await
}

fn starter(arguments: &Arguments, [from, to]: [&str; 2], publication: &str) -> String {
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
        value(&without_password(from)),
        key(publication),
        key(&arguments.subscription),
        value(publication),
        value(&without_password(to)),
    )
}

/// Leaves no file behind that Walrace would refuse.
fn write_config(path: &Path, text: &str) -> Result<(), Failure> {
    write_new(path, text, "--config FILE")?;
    let loaded = Config::load(Some(path)).and_then(|config| config.kafka().map(drop));
    Ok(loaded.inspect_err(|_| _ = fs::remove_file(path))?)
}

/// `option` chooses another name.
fn write_new(path: &Path, text: &str, option: &str) -> Result<(), Failure> {
    let cannot = |error| Failure::Failed(format!("cannot write {}: {error}", path.display()));
    let mut file = File::create_new(path).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => {
            Failure::Failed(format!("{} exists already; edit it, or name another with {option}", path.display()))
        }
        _ => cannot(error),
    })?;
    file.write_all(text.as_bytes()).map_err(cannot).inspect_err(|_| _ = fs::remove_file(path))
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
