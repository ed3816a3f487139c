//! A running `walrace capture`, `apply` or `run`.

use std::ops::Deref;
use std::sync::Arc;

use crate::wait::{eventually, patience, poll};
use crate::{Process, Response, http};

/// Its rig keeps it running until it is ended or the rig is dropped.
#[derive(Clone)]
pub struct Service {
    pub(crate) arguments: String,
    pub(crate) process: Arc<Process>,
}

impl Service {
    /// Waits until the log has all the words.
    #[track_caller]
    pub fn await_log(&self, words: &[&str]) {
        eventually(&format!("`walrace {}` logs {words:?}", self.arguments), || {
            let log = self.stderr();
            words.iter().all(|word| log.contains(word))
        });
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        http::get(self.port(), path)
    }

    #[track_caller]
    pub fn port(&self) -> u16 {
        let port = poll(patience(), || {
            assert!(self.is_running(), "`walrace {}` has ended", self.arguments);
            http::listening_port(self.pid())
        });
        port.expect("the service listens")
    }

    /// Sums the series that have the given labels, as in `walrace_apply_rows_total{op="insert"}`.
    #[track_caller]
    pub fn metric(&self, selector: &str) -> Option<f64> {
        let (name, labels) = split_series(selector);
        let page = self.get("/metrics").body;
        let samples = page.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.rsplit_once(' '));
        let matching = samples.filter(|(series, _)| {
            let (its_name, its_labels) = split_series(series);
            its_name == name && labels.iter().all(|label| its_labels.contains(label))
        });
        matching.map(|(_, value)| value.parse::<f64>().unwrap()).reduce(|sum, value| sum + value)
    }

    /// Waits until the metric has exactly this value.
    #[track_caller]
    pub fn await_metric(&self, selector: &str, value: u64) {
        let reached = poll(patience(), || (self.metric(selector) == Some(value as f64)).then_some(()));
        assert!(reached.is_some(), "{selector} is {:?}, not {value}", self.metric(selector));
    }
}

impl Deref for Service {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

fn split_series(series: &str) -> (&str, Vec<&str>) {
    let (name, labels) = series.split_once('{').unwrap_or((series, ""));
    (name, labels.trim_end_matches('}').split_terminator(',').collect())
}
