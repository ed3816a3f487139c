//! The findings, as text or JSON.

use std::fmt::Display;

use serde_json::json;

use super::kafka::Needs;
use crate::failure::Failure;
use crate::terminal::say;

/// How errors set off their advice. The second is for those that point at a line.
const REMEDIES: [&str; 2] = ["\n  mend it:  ", "\n  help: "];

pub(super) struct Report {
    pub(super) sections: Vec<Section>,
    pub(super) needs: Vec<Needs>,
}

/// The findings about one thing.
pub(super) struct Section {
    subject: String,
    findings: Vec<(Severity, String)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Severity {
    Error,
    Warning,
    Note,
}

impl Report {
    /// Fails if there are errors, even when nobody reads the output.
    pub(super) fn print(&self, json: bool) -> Result<(), Failure> {
        let printed = if json { self.print_json() } else { self.print_text() };
        match self.count(Severity::Error) {
            0 => Ok(printed?),
            errors => Err(Failure::Failed(format!("the check found {}", counted(errors, "error")))),
        }
    }

    fn print_text(&self) -> std::io::Result<()> {
        for needs in &self.needs {
            say!("Publication {} needs these topics:\n  {}", needs.publication, needs.create.join("\n  "))?;
            say!("and, if Kafka has ACLs, these:\n  {}\n", needs.acls.join("\n  "))?;
        }
        for Section { subject, findings } in &self.sections {
            let is_ok = findings.iter().all(|(severity, _)| *severity == Severity::Note);
            say!("{subject}:{}", if is_ok { " ok" } else { "" })?;
            for (severity, message) in findings {
                say!("  {}: {}", severity.name(), message.replace('\n', "\n  "))?;
            }
        }
        let (errors, warnings) = (self.count(Severity::Error), self.count(Severity::Warning));
        say!("\n{}, {}", counted(errors, "error"), counted(warnings, "warning"))
    }

    fn print_json(&self) -> std::io::Result<()> {
        let mut findings = Vec::new();
        for section in &self.sections {
            for (severity, message) in &section.findings {
                let split = REMEDIES.iter().find_map(|mark| message.split_once(mark));
                let (problem, remedy) = split.map_or((&**message, None), |(a, b)| (a, Some(b)));
                let (severity, subject) = (severity.name(), &section.subject);
                findings.push(json!({"severity": severity, "subject": subject, "problem": problem, "remedy": remedy}));
            }
        }
        let (errors, warnings) = (self.count(Severity::Error), self.count(Severity::Warning));
        say!("{}", json!({"errors": errors, "warnings": warnings, "findings": findings, "kafka": self.needs}))
    }

    fn count(&self, severity: Severity) -> usize {
        self.sections.iter().flat_map(|section| &section.findings).filter(|finding| finding.0 == severity).count()
    }
}

impl Section {
    pub(super) fn new(subject: String) -> Self {
        Self { subject, findings: Vec::new() }
    }

    pub(super) fn error(&mut self, message: impl Display) {
        self.findings.push((Severity::Error, message.to_string()));
    }

    pub(super) fn warning(&mut self, message: impl Display) {
        self.findings.push((Severity::Warning, message.to_string()));
    }

    pub(super) fn note(&mut self, message: impl Display) {
        self.findings.push((Severity::Note, message.to_string()));
    }
}

impl Severity {
    fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
