//! The transactions of extra writers, which overlap. Each sees what the others have committed, beneath its own changes.

use std::collections::BTreeMap;

use walrace_event::TableId;

use super::Connection;
use crate::model::Rows;

impl Connection {
    /// Lays an extra writer's changes over what is committed now.
    pub(super) fn catch_up(&mut self) {
        let holds_lease = self.holds_lease();
        let (Some(base), Some(view)) = (&mut self.base, self.views.last_mut()) else { return };
        let state = &mut *self.subscriber.world.state();
        let mut now = state.database.contents.clone();
        state.model.overlaps += u64::from(base.tables != view.tables && base.tables != now.tables);
        let is_whole =
            carry(&base.tables, &view.tables, &mut now.tables) & carry(&base.stages, &view.stages, &mut now.stages);
        if !is_whole && holds_lease && !state.model.may_stop {
            state.model.fail("two open transactions have changed one row".to_owned());
        }
        (*base, *view) = (state.database.contents.clone(), now);
    }

    /// Call when a write has met a conflict. A real subscriber would survive that, but it means that an edit came too soon.
    pub(super) fn note_conflict(&self) {
        let is_unexplained = self.base.is_some() && self.holds_lease();
        let model = &mut self.subscriber.world.state().model;
        if is_unexplained && !model.may_stop {
            model.fail("an extra writer met a conflict".to_owned());
        }
    }
}

/// Makes in `now` the changes that lead from `before` to `after`. False if a row that they remove has gone.
fn carry(before: &BTreeMap<TableId, Rows>, after: &BTreeMap<TableId, Rows>, now: &mut BTreeMap<TableId, Rows>) -> bool {
    let remove =
        |rows: &mut Rows, row: &[i64; 2]| rows.iter().position(|it| it == row).map(|at| rows.remove(at)).is_some();
    let mut is_whole = true;
    for (id, after) in after.iter().filter(|(id, after)| before.get(id) != Some(after)) {
        let (mut added, rows) = (after.clone(), now.entry(*id).or_default());
        for row in before.get(id).into_iter().flatten() {
            is_whole &= remove(&mut added, row) || remove(rows, row);
        }
        rows.extend(added);
        rows.sort_unstable();
    }
    is_whole
}
