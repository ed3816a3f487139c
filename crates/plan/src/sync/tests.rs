use std::sync::Arc;

use walrace_event::{Generation, Offset, Sequence, Table, Timestamp};

use super::*;
use crate::settings::Capabilities;

const CURSOR: SnapshotCursor = SnapshotCursor { request: 1, offset: Offset(0), reading: None };
const LOADING: Phase = Phase::Loading { into: None, rows: 0, estimated_rows: 0, began: Timestamp(0) };

struct Bench {
    sync: TableSync,
    ledger: Ledger,
    settings: Settings,
    now: Instant,
}

impl Bench {
    /// With one table, and the main cursor at record 10.
    fn new(capabilities: Capabilities, phase: Phase, round: Option<Round>) -> Self {
        let mut ledger = Ledger::default();
        ledger.add(Arc::new(Table { id: 1, ..Table::default() }));
        ledger.set_phase(1, phase);
        (ledger.progress.position, ledger.progress.round) = (Some(at(10)), round);
        Self {
            sync: TableSync::default(),
            ledger,
            settings: Settings::new("s", "p", capabilities),
            now: Instant::now(),
        }
    }

    fn after(&mut self, time: Duration) -> Option<Task> {
        self.now += time;
        self.sync.next(&self.ledger, &self.settings, self.now)
    }

    fn next(&mut self) -> Option<Task> {
        self.after(Duration::ZERO)
    }
}

fn at(record: i64) -> Position {
    Position { generation: Generation(1), offset: Offset(record), sequence: Sequence(record) }
}

#[test]
fn a_resumed_request_is_repeated_only_once_its_answer_is_known_to_be_missing() {
    let requested = Phase::Requested { mentioned: false };
    let mut bench = Bench::new(Capabilities::TABLES, requested, Some(Round::Asking { cursor: CURSOR }));
    assert_eq!(bench.next(), Some(Task::ReadSnapshot(CURSOR)));
    assert_eq!(bench.after(ASK_AGAIN), None);
    bench.sync.on_delivery(false, true, bench.now);
    assert_eq!([bench.next(), bench.next()], [Some(Task::Ask(CURSOR)), None]);
    assert_eq!(bench.after(ASK_AGAIN), Some(Task::Ask(CURSOR)));
}

#[test]
fn a_silent_snapshot_is_given_up_and_its_tables_wait_for_the_next() {
    let mut bench = Bench::new(Capabilities::TABLES, LOADING, Some(Round::Loading { cursor: CURSOR, log: at(5) }));
    assert_eq!(bench.next(), Some(Task::ReadSnapshot(CURSOR)));
    bench.sync.on_delivery(true, true, bench.now);
    assert_eq!(bench.after(SNAPSHOT_SILENCE), Some(Task::GiveUp));
    assert_eq!(end_loading(&mut bench.ledger), [1]);
    assert_eq!(bench.next(), Some(Task::GoLive(at(5))));
    go_live(&mut bench.ledger, at(5));
    assert_eq!([bench.next(), bench.next(), bench.after(RETRY_PAUSE)], [None, None, Some(Task::StartRound)]);
}

#[test]
fn a_load_that_cannot_be_undone_begins_only_once_the_whole_table_has_been_seen() {
    let mut bench = Bench::new(Capabilities::STREAM, LOADING, Some(Round::Loading { cursor: CURSOR, log: at(5) }));
    assert_eq!([bench.next(), bench.next()], [Some(Task::ReadSnapshot(CURSOR)), None]);
    assert_eq!(bench.sync.on_scanned(Some(1)), [1]);
    assert_eq!(bench.next(), Some(Task::ReadSnapshot(CURSOR)));
    assert!(matches!(bench.sync, TableSync::Loading { .. }));
}

#[test]
fn a_table_goes_live_when_the_cursors_meet() {
    let mut bench = Bench::new(Capabilities::TABLES, Phase::Loaded, Some(Round::CatchingUp { position: at(5) }));
    assert_eq!([bench.next(), bench.next()], [Some(Task::CatchUp(at(5))), None]);
    bench.ledger.progress.round = Some(Round::CatchingUp { position: at(10) });
    assert_eq!(bench.next(), Some(Task::GoLive(at(10))));
    go_live(&mut bench.ledger, at(10));
    assert!(bench.ledger.is_in(1, |phase| matches!(phase, Phase::Following)));
}

#[test]
fn a_snapshot_of_another_generation_is_not_used() {
    let position = Position { generation: Generation(2), ..at(5) };
    let mut bench = Bench::new(Capabilities::TABLES, Phase::Loaded, Some(Round::CatchingUp { position }));
    assert_eq!(bench.next(), Some(Task::GoLive(position)));
    go_live(&mut bench.ledger, position);
    assert!(bench.ledger.is_in(1, Phase::is_pending));
}

#[test]
fn a_resync_during_a_streams_first_copy_still_owes_it_the_changes_since() {
    let begun = Phase::Loading { into: Some(Vec::new()), rows: 1, estimated_rows: 2, began: Timestamp(0) };
    for phase in [begun, Phase::Loaded] {
        let Bench { mut ledger, settings, .. } =
            Bench::new(Capabilities::STREAM, phase, Some(Round::Loading { cursor: CURSOR, log: at(5) }));
        ledger.progress.position = None;
        crate::Order::Resync { tables: Vec::new(), only_where: None }.carry_out(&mut ledger, &settings, &[]);
        let unsent = ledger.table(1).and_then(|tracked| tracked.unsent);
        assert_eq!(unsent.map(|unsent| unsent.from), Some(Sequence(5)));
    }
}
