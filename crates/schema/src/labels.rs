//! Keeping an enum's labels in step.

use walrace_event::quote_literal;

pub struct Change {
    /// What follows `ALTER TYPE` and the type's name.
    action: String,
    /// It adds a label. A transaction cannot use a label that it added, so these must be committed first.
    pub adds: bool,
}

impl Change {
    /// `name` is the enum's, quoted.
    pub fn sql(&self, name: &str) -> String {
        format!("ALTER TYPE {name} {}", self.action)
    }
}

/// The changes that take an enum from its `stored` labels to the `wanted` ones. `pending` lists renames, as the old name
/// and the new.
///
/// Every table that uses the enum asks for the same renames, in the labels' order. Those already made are passed over.
pub fn changes(wanted: &[String], stored: &[String], mut pending: Vec<(&str, &str)>) -> Vec<Change> {
    let rename = |from: &str, to: &str| Change {
        action: format!("RENAME VALUE {} TO {}", quote_literal(from), quote_literal(to)),
        adds: false,
    };
    let place = |labels: &[String], label: &str| labels.iter().position(|known| known == label);
    let (mut labels, mut ddl) = (stored.to_vec(), Vec::new());
    while let Some((next, at)) = pending.iter().enumerate().find_map(|(next, (from, to))| {
        place(&labels, from).filter(|_| place(&labels, to).is_none()).map(|at| (next, at))
    }) {
        let (from, to) = pending.remove(next);
        to.clone_into(&mut labels[at]);
        ddl.push(rename(from, to));
    }
    // Where labels have swapped names, only their order shows whether the subscriber has made the swap already.
    let successor = |label: &str| pending.iter().find(|(from, _)| *from == label).map(|(_, to)| *to);
    let comes_round = |(from, to): &&(&str, &str)| {
        std::iter::successors(Some(*to), |label| successor(label)).take(pending.len()).any(|label| label == *from)
    };
    let traded = pending.iter().filter(comes_round).map(|(from, to)| Some((place(&labels, from)?, *to)));
    if let Some(traded) = traded.collect::<Option<Vec<_>>>().filter(|it| it.is_sorted_by_key(|(at, _)| *at)) {
        ddl.extend(traded.iter().map(|(at, _)| rename(&labels[*at], &format!("walrace_old_{at}"))));
        ddl.extend(traded.iter().map(|(at, to)| rename(&format!("walrace_old_{at}"), to)));
        traded.iter().for_each(|(at, to)| (*to).clone_into(&mut labels[*at]));
    }
    // Additions commit before the renames. So `BEFORE` needs the neighbour's stored name, and a label whose name is not
    // free yet is added under a temporary one.
    for (at, label) in wanted.iter().enumerate().filter(|(_, label)| !labels.contains(label)) {
        let next = wanted[at..].iter().find_map(|next| place(&labels, next));
        let before = next.map(|next| format!(" BEFORE {}", quote_literal(&stored[next]))).unwrap_or_default();
        let added = if stored.contains(label) { format!("walrace_new_{at}") } else { label.clone() };
        ddl.push(Change { action: format!("ADD VALUE IF NOT EXISTS {}{before}", quote_literal(&added)), adds: true });
        ddl.extend((added != *label).then(|| rename(&added, label)));
    }
    ddl
}
