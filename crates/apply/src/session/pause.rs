//! A paused subscription. It keeps the lease, so that no standby takes its place, and has no transaction open.

use tokio::time::timeout;
use walrace_distribution::control::{Message, Outcome};
use walrace_event::{Action, Code, Problem, Remedy};

use super::TICK;
use crate::log::Listen;
use crate::replica::Replica;

/// Returns on shutdown, and after finding an order.
pub(super) async fn hold(replica: &mut Replica<'_>, listener: &mut dyn Listen) -> Result<(), Problem> {
    let (cx, name) = (replica.cx, &replica.settings.name);
    tracing::info!("paused");
    cx.metrics.service.stopped.set(0);
    cx.metrics.service.connected.set(1);
    let paused = Problem::new(Code::Paused, format!("subscription \"{name}\" is paused"))
        .with_remedy(Remedy::new("go on", Action::resume(name)));
    while let Some(heard) = cx.shutdown.run_until_cancelled(timeout(TICK, listener.next())).await {
        if replica.db.state().has_orders().await? {
            break;
        }
        if let Ok(Message::Tracer { id }) = heard {
            cx.report(id, Outcome::Stopped(paused.clone()));
        }
    }
    Ok(())
}
