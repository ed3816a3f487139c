//! Work that goes on beside the faults.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use walrace_tests::{Database, Session};

/// Brisk around a fault, and slower the longer nothing else happens. At a fixed pace, the sites that wait for a time-out
/// would take the cores from the others.
#[derive(Clone)]
pub(crate) struct Pace(Arc<Mutex<Instant>>);

impl Pace {
    const SHORTEST: Duration = Duration::from_millis(700);
    const LONGEST: Duration = Duration::from_secs(6);

    pub(crate) fn brisk() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }

    pub(crate) fn quicken(&self) {
        *self.0.lock().unwrap() = Instant::now();
    }

    /// Gives the pause between two repeats, which is `times` as long as the usual one.
    pub(crate) fn pauses(&self, times: u32) -> impl Fn() -> Duration + Send + use<> {
        let since = self.0.clone();
        move || (since.lock().unwrap().elapsed() / 4).clamp(Self::SHORTEST, Self::LONGEST) * times
    }
}

/// A thread that repeats something until it is dropped.
pub(crate) struct Repeating {
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Repeating {
    pub(crate) fn start(
        pause: impl Fn() -> Duration + Send + 'static,
        mut step: impl FnMut() + Send + 'static,
    ) -> Self {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let mut last: Option<Instant> = None;
            // A pause may shrink while it lasts.
            while stopped.recv_timeout(Pace::SHORTEST / 4) == Err(RecvTimeoutError::Timeout) {
                if last.is_none_or(|at| at.elapsed() >= pause()) {
                    step();
                    last = Some(Instant::now());
                }
            }
        });
        Self { stop, thread: Some(thread) }
    }
}

impl Drop for Repeating {
    fn drop(&mut self) {
        _ = self.stop.send(());
        _ = self.thread.take().map(JoinHandle::join);
    }
}

/// A connection that is opened again after any failure.
pub(crate) struct Client {
    database: Database,
    session: Option<Session>,
}

impl Client {
    pub(crate) fn of(database: &Database) -> Self {
        Self { database: database.clone(), session: None }
    }

    /// A statement that meets a crash may or may not have committed. Either is fine, as the publisher is the oracle.
    pub(crate) fn run(&mut self, statement: &str) -> Result<String, String> {
        let session = self.session.take().map_or_else(|| self.database.try_session(), Ok)?;
        session.try_rows(statement).inspect(|_| self.session = Some(session))
    }
}
