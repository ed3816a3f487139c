//! The ceiling: a reader that takes the slot's stream as capture does, counts the changes, and keeps nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use tokio::runtime::{Builder, Runtime};
use walrace_event::{Lsn, Timestamp};
use walrace_postgres::Server;
use walrace_postgres::replication::{Client, Frame, ReadThrottle};
use walrace_tests::{Database, Rig};

use super::Peer;
use crate::workload::Workload;

pub(super) fn join<'a>(rig: &'a Rig, _: &[Database], _: &Workload) -> Box<dyn Peer + 'a> {
    let slot = format!("{}_bare", rig.name);
    rig.publisher.sql(&format!("SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')"));
    Box::new(Bare { rig, slot, changes: Arc::default(), runtime: None })
}

struct Bare<'a> {
    rig: &'a Rig,
    slot: String,
    changes: Arc<AtomicU64>,
    runtime: Option<Runtime>,
}

impl Peer for Bare<'_> {
    fn changes(&self) -> Option<u64> {
        Some(self.changes.load(Ordering::Relaxed))
    }

    fn start(&mut self) -> Instant {
        let (began, server) = (Instant::now(), Server::parse(self.rig.publisher.url()).unwrap());
        let runtime = self.runtime.insert(Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());
        let started =
            runtime.block_on(async { Client::connect(&server, "bare").await?.start(&self.slot, "p", Lsn(0)).await });
        let ((mut receiver, sender), changes) = (started.unwrap(), self.changes.clone());
        runtime.spawn(async move {
            let (_open, mut throttle) = (sender, ReadThrottle::default());
            while let Ok(frames) = receiver.receive().await {
                let is_change =
                    |frame: &Frame<'_>| matches!(frame, Frame::Data { message: [b'I' | b'U' | b'D', ..], .. });
                changes.fetch_add(frames.iter().filter(is_change).count() as u64, Ordering::Relaxed);
                if let Some(pause) = throttle.pause_after(&frames, Timestamp::now()) {
                    tokio::time::sleep(pause).await;
                }
            }
        });
        began
    }

    fn stop(&mut self) {
        self.runtime = None;
        super::await_free_slots(self.rig, &self.slot);
    }
}
