//! Reading a publication's log, for a person to look at.

use std::collections::VecDeque;

use walrace_distribution::{Distribution, Entry, Extent, Reader, Topic};
use walrace_event::{Body, Lsn, Offset};

use crate::time::read_in_time;
use crate::{Deployment, Error};

/// A search stops halving here, since reading this many records is faster than opening another reader.
const SHORT_STRETCH: i64 = 20_000;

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

impl Deployment {
    /// If it is to `follow`, it goes on with all that comes later, and never ends.
    pub async fn tail(&self, publication: &str, from: TailFrom, follow: bool) -> Result<Tail, Error> {
        let distribution = self.named_distribution(publication)?;
        let extent = distribution.extent(Topic::Log).await?;
        let start = match from {
            TailFrom::Oldest => extent.start,
            TailFrom::Lsn(lsn) => search(&distribution, extent, lsn).await?,
            TailFrom::Last(count) => start_of_last(&distribution, extent, count).await?,
        };
        let (reader, search_may_have_missed) = (Some(distribution.browse_log(start)), matches!(from, TailFrom::Lsn(_)));
        Ok(Tail { distribution, from, follow, extent, reader, search_may_have_missed, lsns_rise: true })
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

/// An offset at or shortly before the first record of `lsn`. Commit LSNs never fall within a generation.
async fn search(distribution: &Distribution, extent: Extent, lsn: Lsn) -> Result<Offset, Error> {
    let (mut low, mut high) = (extent.start.0, extent.end.0);
    while high - low > SHORT_STRETCH {
        let middle = low.midpoint(high);
        let mut reader = distribution.browse_log(Offset(middle));
        let first = loop {
            let delivery = read_in_time(&mut reader).await?;
            if delivery.at_end || !delivery.items.is_empty() {
                break delivery.items.first().map(|entry| entry.event.header.lsn);
            }
        };
        if first.is_some_and(|first| first < lsn) { low = middle } else { high = middle }
    }
    Ok(Offset(low))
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
