use std::io::{self, Write};

use crate::failure::Failure;

/// Print a script that completes commands and options in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  walrace completions bash > ~/.local/share/bash-completion/completions/walrace
  walrace completions zsh > \"${fpath[1]}/_walrace\"
  walrace completions fish > ~/.config/fish/completions/walrace.fish")]
pub(crate) struct Arguments {
    shell: clap_complete::Shell,
}

pub(super) fn run(arguments: &Arguments, mut command_line: clap::Command) -> Result<(), Failure> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command_line, "walrace", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
