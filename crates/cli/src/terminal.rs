//! Talking to the person at the keyboard.

use std::io::{self, IsTerminal, Write};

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
    // A closed output is no consent, and must not pass for success either.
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
