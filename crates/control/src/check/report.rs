//! What a check finds.

use std::fmt::Display;

/// The findings about one thing.
pub struct Section {
    pub subject: String,
    pub findings: Vec<Finding>,
}

pub struct Finding {
    pub severity: Severity,
    pub message: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Severity {
    Error,
    Warning,
    Note,
}

impl Section {
    pub(super) fn new(subject: String) -> Self {
        Self { subject, findings: Vec::new() }
    }

    pub(super) fn error(&mut self, message: impl Display) {
        self.findings.push(Finding { severity: Severity::Error, message: message.to_string() });
    }

    pub(super) fn warning(&mut self, message: impl Display) {
        self.findings.push(Finding { severity: Severity::Warning, message: message.to_string() });
    }

    pub(super) fn note(&mut self, message: impl Display) {
        self.findings.push(Finding { severity: Severity::Note, message: message.to_string() });
    }
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}
