//! The topics of logical messages, of transactions' bounds, and of heartbeats.

use std::time::Instant;

use foldhash::HashMap;
use walrace_debezium::{Notice, NoticeKind, Notices, Record, Tally};
use walrace_event::{Problem, Timestamp};
use walrace_plan::Stamp;

use super::KafkaSubscriber;
use super::records::send;
use super::state::Lease;

#[derive(Default)]
pub(super) struct NoticeTopics {
    open: HashMap<NoticeKind, (String, Notices)>,
    /// Of the source transaction whose BEGIN has been sent, and whose END has not.
    tally: Option<Tally>,
    last_heartbeat: Option<Instant>,
}

impl NoticeTopics {
    pub(super) fn tally(&mut self) -> Option<&mut Tally> {
        self.tally.as_mut()
    }

    /// Call when what has been sent is taken back.
    pub(super) fn forget_transaction(&mut self) {
        self.tally = None;
    }

    /// The notice's topic must be open.
    pub(super) fn send<'a>(
        &'a mut self,
        lease: &mut Option<Lease>,
        notice: impl FnOnce(Option<&'a mut Tally>) -> Notice<'a>,
    ) -> Result<(), Problem> {
        let notice = notice(self.tally.as_mut());
        let partition = (notice.kind() == NoticeKind::Heartbeat).then_some(0);
        let (topic, notices) = &self.open[&notice.kind()];
        send(lease, topic, &Record { partition, ..notices.record(notice) })
    }

    fn end_transaction(&mut self, lease: &mut Option<Lease>) -> Result<(), Problem> {
        self.tally.take().map_or(Ok(()), |tally| self.send(lease, |_| Notice::End(&tally)))
    }
}

impl KafkaSubscriber {
    pub(super) async fn open_messages(&mut self) -> Result<(), Problem> {
        self.open_notices(NoticeKind::Message).await
    }

    /// Call before `enter`.
    pub(super) async fn open_transactions(&mut self, stamp: Stamp) -> Result<(), Problem> {
        if self.topics.transactions && stamp.xid != 0 {
            self.open_notices(NoticeKind::Transaction).await
        } else {
            Ok(())
        }
    }

    /// Call before each event. It ends the last source transaction and begins the event's, unless they are the same.
    pub(super) fn enter(&mut self, stamp: Stamp) -> Result<(), Problem> {
        let (notices, is_within) = (&mut self.notices, stamp.xid != 0);
        if !self.topics.transactions || is_within && notices.tally.as_ref().is_some_and(|it| it.commit == stamp.lsn) {
            return Ok(());
        }
        notices.end_transaction(&mut self.lease)?;
        if is_within {
            let tally = Tally::new(stamp.xid, stamp.lsn, stamp.commit_time);
            notices.send(&mut self.lease, |_| Notice::Begin(&tally))?;
            notices.tally = Some(tally);
        }
        Ok(())
    }

    /// Call when a batch of whole transactions has been sent.
    pub(super) async fn end_batch(&mut self) -> Result<(), Problem> {
        let is_due = self.is_heartbeat_due();
        if is_due {
            self.open_notices(NoticeKind::Heartbeat).await?;
        } else if self.notices.tally.is_none() {
            return Ok(());
        }
        super::blocking(|| {
            self.notices.end_transaction(&mut self.lease)?;
            if is_due {
                self.notices.send(&mut self.lease, |_| Notice::Heartbeat(Timestamp::now()))?;
                self.notices.last_heartbeat = Some(Instant::now());
            }
            Ok(())
        })
    }

    pub(super) fn is_heartbeat_due(&self) -> bool {
        self.topics
            .heartbeat
            .is_some_and(|every| self.notices.last_heartbeat.is_none_or(|last| last.elapsed() >= every))
    }

    async fn open_notices(&mut self, kind: NoticeKind) -> Result<(), Problem> {
        if !self.notices.open.contains_key(&kind) {
            let (topic, database) = (self.topics.notice_topic(kind), self.database().await?);
            let (exists, mut notices) =
                (self.look_up(&topic).await?, Notices::new(kind, &self.topics.format, &database));
            self.register(&topic, &mut notices.frames)?;
            self.provide(&topic, exists, false).await?;
            self.notices.open.insert(kind, (topic, notices));
        }
        Ok(())
    }
}
