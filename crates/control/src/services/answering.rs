//! Answering other processes' questions about the services that run here.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;
use walrace_distribution::Distribution;
use walrace_distribution::control::Message;

use crate::Deployment;
use crate::deployment::ServiceName;
use crate::hosted::Hosted;
use crate::status::Overview;
use crate::status::accounts::{Account, Want};

/// However many ask, a server is read no more often.
const FRESH: Duration = Duration::from_millis(500);
const MOST_UNDER_WAY: usize = 256;

type LastReading = Arc<Mutex<Option<(Instant, Arc<Overview>)>>>;

pub(super) async fn run(log: Distribution, deployment: watch::Receiver<Arc<Deployment>>, hosted: Hosted) {
    let Ok(sender) = log.shared_control_sender() else { return };
    let (mut listener, mut tasks) = (log.control_listener(), JoinSet::new());
    let (mut readings, mut under_way) = (BTreeMap::<ServiceName, LastReading>::new(), HashSet::new());
    loop {
        let Message::Question { id, body } = listener.next().await else { continue };
        while let Some(answered) = tasks.try_join_next() {
            answered.iter().for_each(|asked| _ = under_way.remove(asked));
        }
        for Want { service, status, detail } in serde_json::from_value::<Vec<Want>>(body).unwrap_or_default() {
            let Some(activity) = hosted.activity(&service, detail) else { continue };
            let asked = (id, service.to_string());
            if tasks.len() >= MOST_UNDER_WAY || !under_way.insert(asked.clone()) {
                continue;
            }
            let last = readings.entry(service.clone()).or_default().clone();
            let (log, deployment, sender) = (log.clone(), deployment.borrow().clone(), sender.clone());
            tasks.spawn(async move {
                let seen = if status { read(&deployment, log, &service, &last).await } else { None };
                let is_capture = matches!(service, ServiceName::Publication(_));
                let publication = seen.as_ref().filter(|_| is_capture).and_then(|it| it.publications.first().cloned());
                let subscription = seen.and_then(|it| it.subscriptions.first().cloned());
                Account { service, activity, publication, subscription }.post(&sender, id);
                asked
            });
        }
    }
}

async fn read(
    deployment: &Deployment,
    log: Distribution,
    service: &ServiceName,
    last: &LastReading,
) -> Option<Arc<Overview>> {
    let mut last = last.lock().await;
    if last.as_ref().is_none_or(|(ended, _)| ended.elapsed() > FRESH) {
        let mut reader = match service {
            ServiceName::Publication(_) => deployment.reader_of(vec![log]),
            ServiceName::Subscription(name) => deployment.status_reader(std::slice::from_ref(name)).ok()?,
        };
        let overview = Arc::new(reader.read_servers().await);
        *last = Some((Instant::now(), overview));
    }
    last.as_ref().map(|(_, overview)| overview.clone())
}
