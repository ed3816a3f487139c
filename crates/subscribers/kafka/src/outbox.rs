//! Sending an outbox table's inserts as events, each to the topic that its row chooses.

use walrace_debezium::Part;
use walrace_event::{Op, Problem};
use walrace_plan::{Edit, Feed, Stamp};

use super::KafkaSubscriber;
use super::owners::owners_key;
use super::records::send;
use super::tables::{Output, unencodable};

impl KafkaSubscriber {
    /// Call once the feed is open.
    pub(super) async fn open_route(&mut self, feed: &Feed, edit: &Edit) -> Result<(), Problem> {
        let Some(topic) = self.route(feed, edit)?.filter(|topic| !self.routes.contains(topic)) else { return Ok(()) };
        let opened = async {
            self.topics.require_no_notices(&topic)?;
            let exists = self.look_up(&topic).await?;
            if exists && self.lease()?.entry(&owners_key(&topic)).is_some() {
                return Err(Problem::setup(
                    format!("topic {topic} holds a table's rows"),
                    "set another `topic` for the outbox",
                ));
            }
            self.provide(&topic, exists, false).await
        };
        opened
            .await
            .map_err(|error| error.in_table(feed.id.table, format!("cannot send an event of {}", feed.source)))?;
        self.routes.insert(topic);
        Ok(())
    }

    pub(super) fn send_event(&mut self, feed: &Feed, edit: &Edit, stamp: Stamp) -> Result<(), Problem> {
        if edit.op == Op::Update && !std::mem::replace(&mut self.has_met_outbox_update, true) {
            tracing::warn!(table = %feed.source, "updates of the outbox's rows are no events, and are not sent");
        }
        let Some(topic) = self.route(feed, edit)? else { return Ok(()) };
        self.enter(stamp)?;
        let Output::Events(outbox) = &self.open_tables[&feed.id].output else { return Ok(()) };
        let event = outbox.event(&edit.new, self.notices.tally()).map_err(|error| unencodable(feed, &error))?;
        let register = |part: Part, schema: &str| match &self.topics.registry {
            Some(registry) => registry.register_once(&topic, part, schema),
            None => Ok(0),
        };
        send(&mut self.lease, &topic, &event.finish(register)?)
    }

    /// `None` for a change that is no event.
    fn route(&self, feed: &Feed, edit: &Edit) -> Result<Option<String>, Problem> {
        let (Output::Events(outbox), Some(topics), Op::Insert) =
            (&self.open_tables[&feed.id].output, &self.topics.outbox, edit.op)
        else {
            return Ok(None);
        };
        let route = outbox.route(&edit.new).map_err(|error| unencodable(feed, &error))?;
        Ok(Some(topics.topic(&self.topics.format.server_name, &route)))
    }
}
