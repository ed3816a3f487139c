//! The configuration of the way back, which is made from the file's own text so that no `${...}` is resolved.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::{Config, ConfigError, MAX_NAME_LENGTH, read_text, subscription};

const FILE: &str = "walrace.reverse.toml";
const SUFFIX: &str = "_reverse";
/// The settings of a subscription that hold in either direction.
const CARRIED: [&str; 8] =
    ["schema", "on_drop", "on_doubt", "on_schema_change", "batch_size", "writers", "verify_every", "verify_rate"];

pub(crate) struct Reverse {
    pub path: PathBuf,
    pub subscription: String,
}

impl Config {
    /// Writes it beside `path`, which is this configuration's file, unless it is there already.
    pub(crate) fn write_reverse(&self, path: &Path, name: &str) -> Result<Reverse, ConfigError> {
        let file = if path.ends_with(FILE) { FILE.replace(".toml", ".reverse.toml") } else { FILE.to_owned() };
        let reverse =
            Reverse { path: path.with_file_name(file), subscription: reversed(name, subscription::MAX_NAME_LENGTH) };
        let original = read_text(path).ok().and_then(|text| text.trim_start_matches('\u{feff}').parse().ok());
        let (publication, listen) = (self.subscription(name)?.publication, self.listen()?);
        let table = original.and_then(|it| self.turn_round(&it, [name, &reverse.subscription], &publication, &listen));
        let table = table.ok_or_else(|| self.file.error("the file has changed meanwhile").help("run it again"))?;
        let text = format!(
            "# The way back: the old primary follows the new one. Written by `walrace cutover --reverse`.\n\n{table}"
        );
        match write_new(&reverse.path, &text, path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                Err(ConfigError::new(format!("cannot write {}: {error}", reverse.path.display())))
            }
            _ => Ok(reverse),
        }
    }

    fn turn_round(&self, original: &Table, [forth, back]: [&str; 2], publication: &str, listen: &str) -> Option<Table> {
        let section = |value: Option<&Value>| value.and_then(Value::as_table).cloned().unwrap_or_default();
        let with = |mut table: Table, key: &str, value: Value| {
            table.insert(key.to_owned(), value);
            Value::Table(table)
        };
        let forth = original.get("subscriptions")?.get(forth)?.as_table()?;
        let mut subscription: Table = forth.clone().into_iter().filter(|(key, _)| CARRIED.contains(&&**key)).collect();
        subscription.insert("publication".into(), publication.replace("${", "$${").into());
        let publisher = self
            .publisher_of(publication)
            .map_or(original.get("publisher"), |name| original.get("publishers")?.get(name));
        subscription.insert("url".into(), publisher?.get("url")?.clone());
        subscription.insert("initial".into(), "none".into());

        let mut reverse = Table::new();
        reverse.insert("name".into(), reversed(&self.name, MAX_NAME_LENGTH).into());
        reverse.extend(original.get("kafka").map(|kafka| ("kafka".to_owned(), kafka.clone())));
        if let Some(mut embedded) = original.get("embedded").cloned() {
            if let Some(Value::String(path)) = embedded.get_mut("path") {
                *path = format!("{}.reverse", path.trim_end());
            }
            reverse.insert("embedded".into(), embedded);
        }
        reverse.insert("http".into(), with(section(original.get("http")), "listen", next_port(listen)?.into()));
        reverse.insert("publisher".into(), with(Table::new(), "url", forth.get("url")?.clone()));
        let mut settings = section(original.get("publications").and_then(|all| all.get(publication)));
        settings.remove("publisher");
        reverse.insert("publications".into(), with(Table::new(), publication, settings.into()));
        reverse.insert("subscriptions".into(), with(Table::new(), back, subscription.into()));
        Some(reverse)
    }
}

/// Names are ASCII. One that is too long loses its start, since names tend to differ at the end.
fn reversed(name: &str, most: usize) -> String {
    format!("{}{SUFFIX}", &name[name.len().saturating_sub(most - SUFFIX.len())..])
}

fn next_port(listen: &str) -> Option<String> {
    let (host, port) = listen.rsplit_once(':')?;
    let port = match port.parse().ok()? {
        0 => 0,
        u16::MAX => u16::MAX - 1,
        port => port + 1,
    };
    Some(format!("{host}:{port}"))
}

/// It may hold what `original` has written out, so it is no easier to read than that.
fn write_new(path: &Path, text: &str, original: &Path) -> io::Result<()> {
    use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
    let mode = fs::metadata(original)?.permissions().mode() & 0o666;
    let mut file = File::options().write(true).create_new(true).mode(mode).open(path)?;
    file.write_all(text.as_bytes()).and_then(|()| file.sync_all()).inspect_err(|_| _ = fs::remove_file(path))
}
