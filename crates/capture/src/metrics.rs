//! Capture's own metrics, which are those of its slot.

use std::convert::Infallible;
use std::time::Duration;

use walrace_metrics::Scope;

use crate::{Capture, Error, Slot};

const EVERY: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(30);

/// Runs beside the sessions, on a connection of its own: these figures matter most while capture is stopped.
pub(crate) async fn watch_slot(capture: &Capture, scope: &Scope) -> Infallible {
    let gauges = [
        scope.gauge("wal_unconfirmed_bytes", "WAL that the publisher has written past the slot's position."),
        scope.gauge("wal_held_bytes", "WAL that the slot keeps on the publisher's disk."),
        scope.gauge("wal_left_bytes", "WAL that can still be written before the slot is lost."),
    ];
    let mut connection = None;
    loop {
        let look = async {
            let client = match connection.take() {
                Some(client) => client,
                None => capture.publisher.connect("walrace metrics").await?,
            };
            let slot = Slot::read(&client, capture.distribution.slot()).await?;
            connection = Some(client);
            Ok::<_, Error>(slot)
        };
        // The session reports a publisher that cannot be reached.
        let slot = tokio::time::timeout(TIMEOUT, look).await.ok().and_then(Result::ok).flatten();
        let figures = slot.as_ref().map_or([f64::NAN; 3], figures);
        gauges.iter().zip(figures).for_each(|(gauge, figure)| gauge.set(figure));
        tokio::time::sleep(EVERY).await;
    }
}

fn figures(slot: &Slot) -> [f64; 3] {
    let left = if slot.lost { 0.0 } else { slot.wal_left.map_or(f64::INFINITY, |left| left.max(0) as f64) };
    [slot.wal_end.0.saturating_sub(slot.confirmed.0) as f64, slot.wal_held as f64, left]
}
