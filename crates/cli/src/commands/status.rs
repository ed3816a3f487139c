mod answers;
mod publication;
mod subscription;
mod text;

use std::io::{self, IsTerminal};
use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;
use tokio::time::MissedTickBehavior;

use self::publication::{PublicationStatus, Source};
use self::subscription::SubscriptionStatus;
use super::progress::Pace;
use super::tracer::witness::Witness;
use crate::deployment::Deployment;
use crate::failure::Failure;
use crate::terminal::{Screen, say};

/// For each question to a server. The servers are asked at once, and then the services.
const PATIENCE: Duration = Duration::from_secs(4);
const REFRESH: Duration = Duration::from_secs(1);

/// Show each hop's lag, the slot, the tables' states and the last error
///
/// It shows what it can when a server is down, and exits with 0 whatever it finds.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  walrace status
  walrace status --watch
  walrace status --json | jq '.subscriptions[].lag_seconds'")]
pub(crate) struct Arguments {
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

#[derive(Serialize)]
struct Overview {
    publications: Vec<PublicationStatus>,
    subscriptions: Vec<SubscriptionStatus>,
}

pub(super) async fn run(mut deployment: Deployment, arguments: Arguments) -> Result<(), Failure> {
    // A host that runs only one service may share the file, and not have the other's passwords.
    let (mut subscriptions, mut unbuilt) = (Vec::new(), Vec::new());
    for section in deployment.config.subscriptions(&[])? {
        match deployment.subscription(&section.name) {
            Ok(subscription) => subscriptions.push(subscription),
            Err(error) => unbuilt.push(SubscriptionStatus::unbuilt(section, &error)),
        }
    }
    let mut sources = Vec::new();
    for distribution in deployment.distributions()? {
        let capture = match deployment.config.has_publisher() {
            true => deployment.captures(&[distribution.publication().to_owned()]).map(|mut found| found.pop()),
            false => Ok(None),
        };
        sources.push(Source { distribution, capture: capture.map_err(|error| error.to_string()) });
    }
    if sources.is_empty() {
        return Err(Failure::Usage("the configuration has no publication or subscription".to_owned()));
    }

    let names: Vec<_> = subscriptions.iter().map(|subscription| subscription.name.clone()).collect();
    let witness = Witness::new(&mut deployment, &names);
    let screen = (arguments.watch && !arguments.json && io::stdout().is_terminal()).then(Screen::stdout).flatten();
    let (mut pace, mut ticks) = (Pace::default(), tokio::time::interval(REFRESH));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let (mut publications, looks) = tokio::join!(
            join_all(sources.iter().map(Source::look)),
            join_all(subscriptions.iter().map(subscription::look))
        );
        let judged = looks.into_iter().map(|look| look.judge(&publications, &mut pace));
        let mut subscriptions: Vec<_> = judged.collect();
        let asking = sources.iter().zip(&publications).map(async |(source, publication)| {
            let readers = || subscriptions.iter().filter(|it| it.publication == publication.name);
            let seems_well = publication.state == "running" && readers().all(SubscriptionStatus::seems_well);
            // A tracer is a write on the publisher, which is too much to ask every second.
            if !publication.can_be_asked || seems_well && arguments.watch {
                return answers::Answers::default();
            }
            let names: Vec<_> = readers().map(|it| it.name.as_str()).collect();
            answers::ask(&source.distribution, &witness, &names, publication.state == "running").await
        });
        for (mut answers, publication) in join_all(asking).await.into_iter().zip(&mut publications) {
            publication.hear(answers.capture);
            subscriptions.iter_mut().for_each(|it| it.hear(answers.subscriptions.remove(&it.name)));
        }
        subscriptions.extend(unbuilt.iter().cloned());
        let overview = Overview { publications, subscriptions };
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

/// The answer, or else the reason for none is added to `unknown`.
fn known<T>(answer: Result<T, String>, server: &str, unknown: &mut Vec<String>) -> Option<T> {
    answer.map_err(|error| unknown.push(format!("{server}: {error}"))).ok()
}
