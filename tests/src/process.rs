//! Child processes. Their input and output are files, so none can block on a full pipe.

use std::io::{Seek, Write};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{fmt, fs};

use tempfile::NamedTempFile;

use crate::wait::{patience, poll};

/// A child process, killed on drop.
pub struct Process {
    child: Mutex<Child>,
    pid: u32,
    program: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

#[derive(Clone, Copy, Debug)]
pub enum Signal {
    Term,
    Int,
    Hup,
    Quit,
    Kill,
    Stop,
    Cont,
}

/// What a finished process left.
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    #[track_caller]
    pub fn spawn(command: &mut Command, input: &str) -> Self {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input.as_bytes()).unwrap();
        stdin.rewind().unwrap();
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let program = command.get_program().display().to_string();
        let child = command.stdin(stdin).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
        Self { pid: child.id(), child: Mutex::new(child), program, stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    pub fn is_running(&self) -> bool {
        self.status().is_none()
    }

    /// Does nothing once the process is reaped, as its pid may then be another's.
    pub fn signal(&self, signal: Signal) {
        if self.is_running() {
            // The shell's own `kill` exists where procps is not installed.
            let script = format!("kill -s {} {}", format!("{signal:?}").to_uppercase(), self.pid);
            assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success(), "{script} failed");
        }
    }

    /// Sends the signal and waits for the exit.
    #[track_caller]
    pub fn end(&self, signal: Signal) -> Output {
        assert!(self.is_running(), "{} had already ended: {}", self.program, self.finish());
        self.signal(signal);
        self.finish()
    }

    /// Like `kill -9`, and harmless if the process has ended.
    pub fn kill(&self) {
        let mut child = self.child.lock().unwrap_or_else(PoisonError::into_inner);
        let _ = child.kill();
        let _ = child.wait();
    }

    /// Waits for the exit, for longer than a command's own timeout so that the command can say what it waited for.
    #[track_caller]
    pub fn finish(&self) -> Output {
        let Some(output) = self.try_finish() else { panic!("{} did not exit:\n{}", self.program, self.stderr()) };
        output
    }

    pub(crate) fn try_finish(&self) -> Option<Output> {
        let status = poll(patience() + Duration::from_secs(30), || self.status())?;
        Some(Output { status, stdout: self.stdout(), stderr: self.stderr() })
    }

    pub fn stdout(&self) -> String {
        read(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        read(&self.stderr)
    }

    /// The most bytes that were ever resident.
    pub fn peak_memory(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid)).expect("the process is running");
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("the process is running");
        peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
    }

    fn status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner).try_wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

impl Output {
    /// Checks the exit status.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.status.code() == Some(code), "wanted exit status {code}, got {self}");
        self
    }

    /// Checks that standard error has all the words.
    #[track_caller]
    pub fn says(self, words: &[&str]) -> Self {
        assert!(words.iter().all(|word| self.stderr.contains(word)), "wanted {words:?} on standard error, got {self}");
        self
    }

    /// Checks that standard output has all the words.
    #[track_caller]
    pub fn prints(self, words: &[&str]) -> Self {
        assert!(words.iter().all(|word| self.stdout.contains(word)), "wanted {words:?} on standard output, got {self}");
        self
    }

    /// Standard output, then standard error.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}", self.status, last_lines(&self.text()))
    }
}

/// As much of a log as helps to explain a failure.
pub(crate) fn last_lines(text: &str) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(30)..].iter().map(|line| format!("{line:.500}\n")).collect()
}
