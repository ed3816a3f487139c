//! Reading a publication's log, for a person to look at.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use walrace_distribution::{Delivery, Distribution, Entry, Extent, Reader, Topic};
use walrace_event::{Body, Lsn, Offset};

use crate::time::{read_in_time, within};
use crate::{Deployment, Error};

const SEARCH_TIMEOUT: Duration = Duration::from_mins(2);
const MOST_RECENT: usize = 100;
const RECENT_BYTES: usize = 4 << 20;
/// How many offsets before the end the newest records are looked for.
const RECENT_REACH: i64 = 2000;

#[derive(Clone, Copy)]
pub enum TailFrom {
    Oldest,
    /// The transaction that committed there.
    Lsn(Lsn),
    /// This many of the newest row changes.
    Last(usize),
}

pub struct Tail {
    distribution: Distribution,
    from: TailFrom,
    follow: bool,
    /// What the log held at the start.
    extent: Extent,
    /// `None` at the end.
    reader: Option<Reader<Entry>>,
    /// It began where a search by LSN pointed, and has found nothing yet.
    search_may_have_missed: bool,
    /// LSNs are taken to rise, so that reading can end at the first beyond the one wanted.
    lsns_rise: bool,
}

/// The newest records that are worth showing, oldest first. It skips ahead when the log outruns it.
#[derive(Default)]
pub struct Recent {
    pub entries: VecDeque<Entry>,
    next: Offset,
    refreshed: Option<Instant>,
}

impl Deployment {
    /// If it is to `follow`, it goes on with all that comes later, and never ends.
    pub async fn tail(&self, publication: &str, from: TailFrom, follow: bool) -> Result<Tail, Error> {
        let distribution = self.named_distribution(publication)?;
        let extent = distribution.extent(Topic::Log).await?;
        let start = match from {
            TailFrom::Oldest => extent.start,
            TailFrom::Lsn(lsn) => within(SEARCH_TIMEOUT, distribution.offset_before(lsn)).await?,
            TailFrom::Last(count) => start_of_last(&distribution, extent, count).await?,
        };
        let (reader, search_may_have_missed) = (Some(distribution.browse_log(start)), matches!(from, TailFrom::Lsn(_)));
        Ok(Tail { distribution, from, follow, extent, reader, search_may_have_missed, lsns_rise: true })
    }
}

impl Recent {
    pub(crate) async fn refresh(&mut self, log: &Distribution, fresh: Duration) -> Result<(), Error> {
        if self.refreshed.is_some_and(|refreshed| refreshed.elapsed() < fresh) {
            return Ok(());
        }
        let Extent { start, end } = log.extent(Topic::Log).await?;
        let earliest = Offset(end.0.saturating_sub(RECENT_REACH)).max(start);
        if !(earliest..=end).contains(&self.next) {
            (self.next, self.entries) = (earliest, VecDeque::new());
        }
        let mut reader = (self.next < end).then(|| log.browse_log(self.next));
        while let Some(open) = &mut reader {
            let Delivery { items, at_end } = read_in_time(open).await?;
            self.next = items.last().map_or(self.next, |last| last.next.offset);
            let is_routine = |body: &Body| {
                matches!(body, Body::Heartbeat | Body::RepeatedDefinition(_) | Body::Tracer { .. } | Body::Fact { .. })
            };
            self.entries.extend(items.into_iter().filter(|entry| !is_routine(&entry.event.body)));
            while self.entries.len() > MOST_RECENT
                || self.entries.len() > 1 && self.entries.iter().map(|entry| entry.size).sum::<usize>() > RECENT_BYTES
            {
                self.entries.pop_front();
            }
            reader.take_if(|_| at_end || self.next >= end);
        }
        self.refreshed = Some(Instant::now());
        Ok(())
    }
}

impl Tail {
    /// The next records, without heartbeats and repeated definitions. `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Vec<Entry>>, Error> {
        let Some(reader) = &mut self.reader else { return Ok(None) };
        let mut delivery = if self.follow { reader.next().await? } else { read_in_time(reader).await? };
        let is_done = !self.follow && (delivery.at_end || delivery.items.iter().any(|entry| self.is_past_end(entry)));
        delivery.items.retain(|entry| self.is_wanted(entry));
        self.search_may_have_missed &= delivery.items.is_empty();
        if is_done {
            // After a restore and a reset, LSNs begin again lower, and the search may have gone to the wrong generation.
            let reads_all = std::mem::take(&mut self.search_may_have_missed);
            (self.reader, self.lsns_rise) = (reads_all.then(|| self.distribution.browse_log(self.extent.start)), false);
        }
        Ok(Some(delivery.items))
    }

    fn is_past_end(&self, entry: &Entry) -> bool {
        entry.next.offset > self.extent.end
            || self.lsns_rise && matches!(self.from, TailFrom::Lsn(lsn) if entry.event.header.lsn > lsn)
    }

    fn is_wanted(&self, Entry { event, next, .. }: &Entry) -> bool {
        match self.from {
            _ if matches!(event.body, Body::Heartbeat | Body::RepeatedDefinition(_)) => false,
            TailFrom::Lsn(lsn) => event.header.lsn == lsn || event.header.lsn > lsn && self.follow,
            _ if next.offset > self.extent.end => self.follow,
            TailFrom::Oldest => true,
            TailFrom::Last(_) => is_row_change(&event.body),
        }
    }
}

/// Looks further and further back, since most of an idle log is heartbeats.
async fn start_of_last(distribution: &Distribution, extent: Extent, count: usize) -> Result<Offset, Error> {
    let mut reach = i64::try_from(count).unwrap_or(i64::MAX).saturating_add(1000);
    loop {
        let from = Offset(extent.end.0.saturating_sub(reach)).max(extent.start);
        let (mut reader, mut starts, mut start) = (distribution.browse_log(from), VecDeque::new(), from);
        let mut done = count == 0;
        while !done {
            let delivery = read_in_time(&mut reader).await?;
            done = delivery.at_end;
            for entry in delivery.items {
                done |= entry.next.offset > extent.end;
                if is_row_change(&entry.event.body) && entry.next.offset <= extent.end {
                    starts.push_back(start);
                    starts.drain(..starts.len().saturating_sub(count));
                }
                start = entry.next.offset;
            }
        }
        if starts.len() == count || from == extent.start {
            return Ok(starts.front().copied().unwrap_or(extent.end));
        }
        reach = reach.saturating_mul(8);
    }
}

fn is_row_change(body: &Body) -> bool {
    matches!(body, Body::Change(_) | Body::Truncate { .. })
}
