//! `cutover --reverse`.

use std::path::Path;
use std::sync::Arc;

use walrace_control::Deployment;

use super::Arguments;
use crate::config::{Config, DEFAULT_PATH};
use crate::failure::Failure;
use crate::terminal::{say, shell_word};

pub(super) async fn run(config: Arc<Config>, path: Option<&Path>, arguments: &Arguments) -> Result<(), Failure> {
    let (name, deployment) = (&arguments.subscription, Deployment::new(config.clone()));
    let reversal = deployment.plan_reversal(name).await?;
    let was_begun = reversal.is_begun();
    let cutover = if was_begun { None } else { Some(super::cut_over(&deployment, arguments).await?) };

    let reverse = config.write_reverse(path.unwrap_or(Path::new(DEFAULT_PATH)), name)?;
    let file = shell_word(&reverse.path.display().to_string());
    let back = Deployment::new(Arc::new(Config::load(Some(&reverse.path))?));
    reversal.run(&back, &reverse.subscription, arguments.timeout).await.map_err(|error| match error.into() {
        Failure::Failed(message) | Failure::Usage(message) => Failure::Failed(format!(
            "{}\nDo not move the application's writes yet. Mend that, here or in {file}, and run this again.\n\
             A command about the way back needs: walrace --config {file}",
            message.trim_end()
        )),
        other => other,
    })?;

    cutover.iter().flat_map(|it| it.counters.iter().chain(&it.uncarried)).try_for_each(|line| say!("{line}"))?;
    say!("subscription \"{name}\" has ended, and its subscriber can take writes")?;
    say!("its slot keeps them for the old primary; to send them, run: walrace --config {file} run")?;
    if was_begun {
        let back = &reverse.subscription;
        say!(
            "an earlier run had ended it; if writes moved before that one succeeded, then run: walrace --config {file} verify {back}"
        )?;
    }
    Ok(())
}
