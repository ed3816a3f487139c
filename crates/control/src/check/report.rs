//! What a check finds.

use walrace_event::{Code, Problem};

/// The findings about one thing.
pub struct Section {
    pub subject: String,
    pub findings: Vec<Finding>,
}

pub struct Finding {
    pub severity: Severity,
    pub problem: Problem,
    pub folded: Option<Folded>,
}

/// Like findings that one stands for, itself included. It has the remedies of them all.
pub struct Folded {
    pub count: usize,
    pub tables: Vec<String>,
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

    pub(super) fn error(&mut self, problem: impl Into<Problem>) {
        self.add(Severity::Error, problem.into());
    }

    pub(super) fn warning(&mut self, problem: impl Into<Problem>) {
        self.add(Severity::Warning, problem.into());
    }

    pub(super) fn note(&mut self, text: impl Into<String>) {
        self.add(Severity::Note, Problem::new(Code::Setup, text));
    }

    pub(super) fn add(&mut self, severity: Severity, problem: Problem) {
        self.findings.push(Finding { severity, problem, folded: None });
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
