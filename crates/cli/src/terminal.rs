//! Talking to the person at the keyboard.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::failure::Failure;

/// `println!` that reports a closed or full output instead of panicking.
macro_rules! say {
    ($($argument:tt)*) => {{
        use std::io::Write as _;
        writeln!(std::io::stdout(), $($argument)*)
    }};
}
pub(crate) use say;

/// Prints what a command is about to destroy, and asks, unless told `yes`.
pub(crate) fn confirm(plan: &[String], yes: bool) -> Result<(), Failure> {
    // If the plan cannot be printed nothing is done, and the exit status must say so even for a closed pipe.
    let lines: String = plan.iter().map(|step| format!("\n  - {step}")).collect();
    say!("This will:{lines}").map_err(|error| Failure::Failed(format!("cannot print the plan: {error}")))?;
    if yes {
        return Ok(());
    }
    if !io::stdin().is_terminal() {
        return Err(Failure::Failed(
            "nothing was changed: there is no terminal to ask on, so pass --yes to go ahead".to_owned(),
        ));
    }
    write!(io::stderr(), "Go ahead? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Failure::Failed("nothing was changed".to_owned())),
    }
}

/// Lines that are redrawn in place, and erased when it is dropped.
pub(crate) struct Screen(ProgressBar);

impl Screen {
    /// `None` unless standard output is a terminal that can redraw.
    pub(crate) fn stdout() -> Option<Self> {
        Self::on(ProgressDrawTarget::stdout())
    }

    pub(crate) fn stderr() -> Option<Self> {
        Self::on(ProgressDrawTarget::stderr())
    }

    fn on(target: ProgressDrawTarget) -> Option<Self> {
        let style = ProgressStyle::with_template("{msg}").ok()?;
        (!target.is_hidden()).then(|| Self(ProgressBar::with_draw_target(None, target).with_style(style)))
    }

    pub(crate) fn show(&self, text: String) {
        self.0.set_message(text);
    }
}

pub(crate) fn seconds(seconds: f64) -> String {
    walrace_control::short_duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

/// For commands that are printed to be pasted.
pub(crate) fn shell_word(word: &str) -> String {
    // Only a NUL cannot be quoted, and no argument holds one.
    shlex::try_quote(word).unwrap_or_default().into_owned()
}
