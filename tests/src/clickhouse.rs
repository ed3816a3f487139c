//! A database on a stack's ClickHouse, removed on drop.

use crate::{PrivateStack, patience, setting};

pub struct ClickHouse {
    /// The superuser's URL, without a database.
    server: String,
    name: String,
}

impl ClickHouse {
    pub fn create(name: &str) -> Self {
        Self::on(&setting("CLICKHOUSE_URL"), name)
    }

    pub fn create_on(stack: &PrivateStack, name: &str) -> Self {
        Self::on(&stack.setting("CLICKHOUSE_URL"), name)
    }

    /// With the default options.
    pub fn url(&self) -> String {
        format!("{}/{}", self.server, self.name)
    }

    /// With a grace period so short that a test meets each stage of a change's life.
    pub fn hurried_url(&self) -> String {
        format!("{}?grace=2s", self.url())
    }

    /// Runs statements that are separated by `;` and a blank, and returns their rows as lines of `|`-separated values.
    #[track_caller]
    pub fn sql(&self, script: &str) -> String {
        self.try_sql(script).unwrap()
    }

    pub fn try_sql(&self, script: &str) -> Result<String, String> {
        let statements = script.replace(";\n", "; ");
        let statements = statements.split("; ").filter(|statement| !statement.trim().is_empty());
        statements.map(|statement| self.run(&self.name, statement)).collect()
    }

    /// The stored table of a view, as SQL. `part` is `base` or `recent`.
    #[track_caller]
    pub fn stored(&self, view: &str, part: &str) -> String {
        let layouts = "FROM system.tables WHERE database = currentDatabase()";
        let id = self.sql(&format!("SELECT extract(comment, '\"id\":\"([0-9a-f]+)') {layouts} AND name = '{view}'"));
        format!("`_walrace.{}.{part}`", id.trim())
    }

    fn on(url: &str, name: &str) -> Self {
        let server = url.rsplit_once('/').expect("CLICKHOUSE_URL names a database").0.to_owned();
        let database = Self { server, name: name.to_owned() };
        database.run("default", &format!("CREATE DATABASE {name}")).unwrap();
        database
    }

    fn run(&self, database: &str, statement: &str) -> Result<String, String> {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent: ureq::Agent = config.timeout_global(Some(patience())).build().into();
        let url = self.server.replacen("clickhouse", "http", 1);
        let request =
            agent.post(format!("{url}/?database={database}&default_format=TSVRaw&format_tsv_null_representation=NULL"));
        let mut answer = request.send(statement).map_err(|error| error.to_string())?;
        let text = answer.body_mut().with_config().limit(1 << 30).read_to_vec();
        let text = String::from_utf8_lossy(&text.map_err(|error| error.to_string())?).into_owned();
        if answer.status().is_success() { Ok(text.replace('\t', "|")) } else { Err(text) }
    }
}

impl Drop for ClickHouse {
    fn drop(&mut self) {
        if let Err(error) = self.run("default", &format!("DROP DATABASE {}", self.name)) {
            eprintln!("could not drop {} on ClickHouse: {error}", self.name);
        }
    }
}
