//! The topic of skipped changes, which is made when the first is passed over.

use serde_json::{Value, json};
use walrace_distribution::kafka::{Layout, Outgoing};
use walrace_event::{Offset, Problem};
use walrace_plan::skipped::Recorded;
use walrace_plan::{Skip, TargetName};

use super::{KafkaSubscriber, blocking};

impl KafkaSubscriber {
    pub(super) async fn send_skips(&mut self, skips: &[Skip]) -> Result<(), Problem> {
        let topic = self.topic("skipped");
        if !self.limits.contains_key(&topic) {
            self.cluster.provide(&topic, &Layout::expiring(self.topics.replication_factor, None)).await?;
            self.learn_limit(&topic).await?;
        }
        let room = self.limits[&topic].map_or(512 << 10, |limit| (limit / 2).min(512 << 10));
        let transactions = &mut self.lease()?.transactions;
        for Skip { lsn, commit_time, table, op, before, after, reason } in skips {
            let mut skip = json!({
                "version": 1, "lsn": lsn, "commit_time": format!("{commit_time:#}"), "schema": table.schema,
                "table": table.name, "op": op, "reason": reason, "before": before, "after": after,
            });
            // Its size may be why it is passed over, so its rows stay in the log alone.
            if skip.to_string().len() > room {
                (skip["before"], skip["after"], skip["rows_left_out"]) = (json!(null), json!(null), json!(true));
            }
            let value = skip.to_string();
            blocking(|| transactions.send(&topic, Outgoing { value: Some(value.as_bytes()), ..Outgoing::default() }))?;
        }
        Ok(())
    }

    /// A change's id is its offset plus one.
    pub(super) fn read_skipped(&self, after: i64, most: usize) -> Result<Vec<Recorded>, Problem> {
        let (topic, mut found) = (self.topic("skipped"), Vec::new());
        if self.cluster.partitions(&topic)?.is_some() {
            self.cluster.read_to_end(&topic, Offset(after), |offset, value| {
                if found.len() < most {
                    found.extend(serde_json::from_slice(value).ok().map(|skip| recorded(offset, &skip)));
                }
                Ok(())
            })?;
        }
        Ok(found)
    }
}

fn recorded(offset: Offset, skip: &Value) -> Recorded {
    let text = |key: &str| skip[key].as_str().unwrap_or_default().to_owned();
    let row = |key: &str| Some(skip[key].clone()).filter(Value::is_object);
    Recorded {
        id: offset.next().0,
        continued_in: Vec::new(),
        lsn: text("lsn").parse().unwrap_or_default(),
        commit_time: text("commit_time"),
        table: TargetName { schema: text("schema"), name: text("table") },
        op: text("op"),
        before: row("before"),
        after: row("after"),
        reason: text("reason"),
    }
}
