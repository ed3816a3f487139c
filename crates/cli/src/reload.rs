//! Reading the configuration again while the services run. A mistake in it changes nothing.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::block_in_place;
use walrace_control::{Changes, Error, ServiceName, Services};

use crate::config::{Config, ConfigError, Contents, Files, can_be_read_again};

/// A file counts as changed once it has been the same at two looks, so that one which is being written does not.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const SHORT_TOKEN: usize = 16;

pub(crate) struct Reloader {
    path: PathBuf,
    token_file: Option<PathBuf>,
    /// In place of `http.listen`.
    listen_option: Option<String>,
    fixed: Fixed,
    /// The configuration that the token comes from.
    token_source: Arc<Config>,
    /// Those that the last attempt read, whatever came of it.
    files: Files,
    outcome: watch::Sender<Outcome>,
}

/// What the attempts so far have left.
#[derive(Clone)]
pub(crate) struct Outcome {
    pub(crate) name: String,
    pub(crate) token: Option<String>,
    /// Why the configuration that runs is not the file's.
    pub(crate) mistake: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Occasion {
    Signal,
    /// Whoever saved it may not have finished.
    ChangedFile,
}

/// What only a restart changes. Another name or store is another slot, and would leave this one holding WAL.
struct Fixed {
    name: String,
    /// `None` for Kafka.
    log_file: Option<PathBuf>,
    listen: String,
}

impl Reloader {
    pub(crate) fn start(
        path: &Path,
        listen_option: Option<String>,
        token_file: Option<PathBuf>,
    ) -> Result<(Self, Arc<Config>), ConfigError> {
        let files = Files::default();
        let config = Arc::new(Config::load_noting(path, &files)?);
        let (fixed, token) =
            (Fixed::of(&config, listen_option.clone())?, token(&config, token_file.as_deref(), &files)?);
        let outcome = watch::Sender::new(Outcome { name: fixed.name.clone(), token, mistake: None });
        Ok((
            Self {
                path: path.to_owned(),
                token_file,
                listen_option,
                fixed,
                token_source: config.clone(),
                files,
                outcome,
            },
            config,
        ))
    }

    pub(crate) fn listen(&self) -> &str {
        &self.fixed.listen
    }

    pub(crate) fn outcome(&self) -> watch::Receiver<Outcome> {
        self.outcome.subscribe()
    }

    /// Returns once a file has changed. Safe to cancel.
    pub(crate) async fn changed(&self) {
        let mut last = Contents::new();
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let now = block_in_place(|| self.files.changed());
            if !now.is_empty() && now == last {
                return;
            }
            last = now;
        }
    }

    pub(crate) fn reload(&mut self, services: &mut Services, occasion: Occasion) {
        let mistake = match block_in_place(|| self.try_reload(services, occasion)) {
            Ok(Changes { started, restarted, ended }) => {
                let [started, restarted, ended] = [started, restarted, ended].map(|names| listed(&names));
                tracing::info!(started, restarted, ended, "reloaded the configuration");
                None
            }
            Err(error) => {
                tracing::error!("cannot reload the configuration, so the last one goes on: {error}");
                Some(error.to_string())
            }
        };
        self.outcome.send_modify(|outcome| outcome.mistake = mistake);
    }

    fn try_reload(&mut self, services: &mut Services, occasion: Occasion) -> Result<Changes, Error> {
        self.files = Files::default();
        let loaded = match can_be_read_again(&self.path) {
            true => Config::load_noting(&self.path, &self.files).map(Arc::new),
            false => Err(ConfigError::new(format!("{} is no file, and can be read only once", self.path.display()))),
        };
        // A token that has leaked must be replaceable whatever else is wrong.
        let source = loaded.as_ref().unwrap_or(&self.token_source).clone();
        let token = token(&source, self.token_file.as_deref(), &self.files);
        if let Ok(Some(token)) = &token {
            self.outcome.send_modify(|outcome| outcome.token = Some(token.clone()));
            self.token_source = source;
        }
        let (config, token) = (loaded?, token?);
        self.fixed.require_same(&Fixed::of(&config, self.listen_option.clone())?)?;
        let prepared = services.prepare(config.clone())?;
        if occasion == Occasion::ChangedFile {
            services.new_subscriptions(&prepared).try_for_each(|name| config.refuse_forgotten_mapping(name))?;
        }
        self.token_source = config;
        self.outcome.send_modify(|outcome| outcome.token = token);
        Ok(services.adopt(prepared))
    }
}

impl Fixed {
    fn of(config: &Config, listen: Option<String>) -> Result<Self, ConfigError> {
        let log_file = if config.kafka()?.is_some() { None } else { Some(config.embedded()?.path) };
        Ok(Self { name: config.name().to_owned(), log_file, listen: listen.map_or_else(|| config.listen(), Ok)? })
    }

    fn require_same(&self, new: &Self) -> Result<(), ConfigError> {
        let what = match () {
            _ if self.name != new.name => "`name`",
            _ if self.log_file != new.log_file => "the place of the log",
            _ if self.listen != new.listen => "`http.listen`",
            _ => return Ok(()),
        };
        Err(ConfigError::new(format!("{what} has changed")).help("change it back, or restart the process"))
    }
}

fn token(config: &Config, file: Option<&Path>, files: &Files) -> Result<Option<String>, ConfigError> {
    let token = config.token(file, files)?;
    if token.as_ref().is_some_and(|token| token.len() < SHORT_TOKEN) {
        tracing::warn!("the token is short enough to be guessed; make one with `openssl rand -hex 32`");
    }
    Ok(token)
}

fn listed(names: &[ServiceName]) -> Option<String> {
    names.iter().map(ToString::to_string).reduce(|all, name| all + ", " + &name)
}
