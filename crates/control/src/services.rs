//! Running capture and apply, under one configuration after another.
//!
//! A configuration is first prepared, which may fail and changes nothing. Only then are the services replaced whose
//! settings differ, each once it has finished its batch.

mod answering;
mod schedule;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use walrace_apply::Subscription;
use walrace_capture::Capture;
use walrace_distribution::Distribution;

use crate::deployment::{Configuration, ServiceName};
use crate::hosted::{Hosted, MEASURE_EVERY};
use crate::process::Process;
use crate::{Deployment, Error};

/// How long the current batch may take once its service is to end. Giving up on it loses nothing, since it is done again.
pub const SHUTDOWN_GRACE: Duration = Duration::from_secs(20);

/// `None` leaves a service out, and an empty list takes all that the configuration has for it.
#[derive(Clone)]
pub struct Selection {
    pub publications: Option<Vec<String>>,
    pub subscriptions: Option<Vec<String>>,
}

/// The captures and subscriptions of one process.
pub struct Services {
    selection: Selection,
    deployment: watch::Sender<Arc<Deployment>>,
    log_version: u64,
    hosted: Hosted,
    running: BTreeMap<ServiceName, Running>,
    /// One for each publication that has a service here.
    answering: BTreeMap<String, AbortOnDropHandle<()>>,
    tasks: JoinSet<Result<(), Error>>,
    /// Scheduled verifications take turns.
    verifying: Arc<tokio::sync::Mutex<()>>,
}

/// What a configuration would have the process run.
pub struct Prepared {
    deployment: Arc<Deployment>,
    log_version: u64,
    /// With its version, and what to start if that differs from the one that runs.
    services: BTreeMap<ServiceName, (u64, Option<Service>)>,
    logs: BTreeMap<String, Distribution>,
}

/// What a configuration has changed.
#[derive(Default)]
pub struct Changes {
    pub started: Vec<ServiceName>,
    pub restarted: Vec<ServiceName>,
    pub ended: Vec<ServiceName>,
}

enum Service {
    Capture(Box<Capture>),
    /// With how often it is verified.
    Apply(Box<Subscription>, Option<Duration>),
}

struct Running {
    version: u64,
    shutdown: CancellationToken,
    has_ended: CancellationToken,
}

impl Services {
    /// Nothing runs until what it returns is adopted.
    pub fn new(config: Arc<dyn Configuration>, selection: Selection) -> Result<(Self, Prepared), Error> {
        selection.publications.iter().try_for_each(|names| config.publications(names).map(drop))?;
        selection.subscriptions.iter().try_for_each(|names| config.subscriptions(names).map(drop))?;
        let services = Self {
            selection,
            log_version: config.log_version(),
            deployment: watch::Sender::new(Arc::new(Deployment::new(config.clone()))),
            hosted: Hosted::default(),
            running: BTreeMap::new(),
            answering: BTreeMap::new(),
            tasks: JoinSet::new(),
            verifying: Arc::default(),
        };
        services.prepare_from(config, true).map(|prepared| (services, prepared))
    }

    pub fn process(&self) -> Process {
        Process::new(self.deployment.subscribe(), self.hosted.clone())
    }

    pub fn prepare(&self, config: Arc<dyn Configuration>) -> Result<Prepared, Error> {
        self.prepare_from(config, false)
    }

    fn prepare_from(&self, config: Arc<dyn Configuration>, is_first: bool) -> Result<Prepared, Error> {
        let log_version = config.log_version();
        let deployment = Arc::new(self.deployment.borrow().successor(config, log_version == self.log_version));
        let (mut services, mut logs) = (BTreeMap::new(), BTreeMap::new());
        for (name, publication) in self.selection.choose(&*deployment.config)? {
            let version = deployment.config.version(&name);
            let service = match &name {
                _ if self.running.get(&name).is_some_and(|running| running.version == version) => None,
                ServiceName::Publication(name) => Some(Service::Capture(deployment.capture(name)?.into())),
                ServiceName::Subscription(name) => {
                    deployment.config.refuse_draft_mapping(name)?;
                    let every = deployment.config.verify_schedule(name)?.every;
                    Some(Service::Apply(deployment.subscription(name)?.into(), every))
                }
            };
            // A service fails for good only if it cannot make the log's client.
            let log = deployment.distribution(&publication)?;
            log.shared_control_sender()?;
            logs.insert(publication, log);
            services.insert(name, (version, service));
        }
        // The last of a process's services may be removed, but an empty file is more likely a mistake.
        if services.is_empty() && (is_first || deployment.config.services().is_empty()) {
            let section = if self.selection.publications.is_some() { "publications" } else { "subscriptions" };
            return Err(Error::NothingToRun { section });
        }
        Ok(Prepared { deployment, log_version, services, logs })
    }

    /// The subscriptions that adopting it would add to the process.
    pub fn new_subscriptions<'a>(&self, prepared: &'a Prepared) -> impl Iterator<Item = &'a str> {
        prepared.services.keys().filter(|name| !self.running.contains_key(name)).filter_map(|name| match name {
            ServiceName::Subscription(name) => Some(name.as_str()),
            ServiceName::Publication(_) => None,
        })
    }

    pub fn adopt(&mut self, Prepared { deployment, log_version, services, logs }: Prepared) -> Changes {
        let mut changes = Changes::default();
        deployment.budget.share_among(services.keys().filter(|it| matches!(it, ServiceName::Subscription(_))).count());
        self.deployment.send_replace(deployment);
        for (name, running) in self.running.extract_if(.., |name, _| !services.contains_key(name)) {
            running.shutdown.cancel();
            self.hosted.remove(&name);
            changes.ended.push(name);
        }
        for (name, (version, service)) in services {
            let Some(service) = service else { continue };
            if self.running.contains_key(&name) { &mut changes.restarted } else { &mut changes.started }
                .push(name.clone());
            self.start(name, version, service);
        }
        let keeps_log = std::mem::replace(&mut self.log_version, log_version) == log_version;
        self.answering.retain(|publication, _| keeps_log && logs.contains_key(publication));
        for (publication, log) in logs {
            let answering = answering::run(log, self.deployment.subscribe(), self.hosted.clone());
            self.answering.entry(publication).or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(answering)));
        }
        changes
    }

    /// Ends only if a service fails for good. Safe to cancel.
    pub async fn failure(&mut self) -> Error {
        loop {
            match self.tasks.join_next().await {
                Some(Ok(Ok(()))) => {}
                Some(Ok(Err(error))) => return error,
                Some(Err(error)) => return Error::Panicked(error),
                None => std::future::pending().await,
            }
        }
    }

    /// Keeps the rates and the last hour, for as long as it is polled.
    pub fn measuring(&self) -> impl Future<Output = std::convert::Infallible> + use<> {
        let hosted = self.hosted.clone();
        async move {
            loop {
                tokio::time::sleep(MEASURE_EVERY).await;
                hosted.measure();
            }
        }
    }

    /// Returns once every service has finished its batch, or been given up.
    pub async fn shut_down(mut self) -> Result<(), Error> {
        self.running.values().for_each(|running| running.shutdown.cancel());
        while let Some(joined) = self.tasks.join_next().await {
            joined.map_err(Error::Panicked)??;
        }
        Ok(())
    }

    fn start(&mut self, name: ServiceName, version: u64, service: Service) {
        let (shutdown, has_ended) = (CancellationToken::new(), CancellationToken::new());
        let (ending, work) = (has_ended.clone().drop_guard(), self.work(&name, service, shutdown.clone()));
        let earlier = self.running.insert(name, Running { version, shutdown: shutdown.clone(), has_ended });
        self.tasks.spawn(async move {
            let _ending = ending;
            if let Some(earlier) = earlier {
                earlier.shutdown.cancel();
                earlier.has_ended.cancelled().await;
            }
            tokio::select! {
                ended = work => ended,
                () = shutdown.cancelled().then(|()| tokio::time::sleep(SHUTDOWN_GRACE)) => {
                    tracing::warn!("not waiting any longer; what was unfinished is done again at the next start");
                    Ok(())
                }
            }
        });
    }

    fn work(
        &self,
        name: &ServiceName,
        service: Service,
        shutdown: CancellationToken,
    ) -> BoxFuture<'static, Result<(), Error>> {
        match service {
            Service::Capture(capture) => {
                let metrics = self.hosted.add(name, capture.publisher.to_string());
                let span = tracing::error_span!("capture", publication = capture.distribution.publication());
                async move { Ok(capture.run(&metrics, &shutdown).await?) }.instrument(span).boxed()
            }
            Service::Apply(subscription, every) => {
                let metrics = self.hosted.add(name, subscription.destination.to_string());
                let span = tracing::error_span!("apply", subscription = subscription.settings.name);
                let schedule = every.map(|every| schedule::Schedule {
                    subscription: subscription.name().to_owned(),
                    every,
                    metrics: metrics.clone(),
                    deployment: self.deployment.subscribe(),
                    hosted: self.hosted.clone(),
                    turn: self.verifying.clone(),
                });
                let applying = async move {
                    let _verifying =
                        schedule.map(|it| AbortOnDropHandle::new(tokio::spawn(it.run().in_current_span())));
                    Ok(subscription.run(&metrics, &shutdown).await?)
                };
                applying.instrument(span).boxed()
            }
        }
    }
}

impl Selection {
    /// Each service with its publication. A name that has left the configuration is no mistake.
    fn choose(&self, config: &dyn Configuration) -> Result<Vec<(ServiceName, String)>, Error> {
        let chosen =
            |names: &Option<Vec<String>>, name: &String| names.iter().any(|it| it.is_empty() || it.contains(name));
        let mut services = Vec::new();
        for service in config.services() {
            let publication = match &service {
                ServiceName::Publication(name) if chosen(&self.publications, name) => name.clone(),
                ServiceName::Subscription(name) if chosen(&self.subscriptions, name) => {
                    config.subscriptions(std::slice::from_ref(name))?.remove(0).publication
                }
                _ => continue,
            };
            services.push((service, publication));
        }
        Ok(services)
    }
}
