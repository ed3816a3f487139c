//! `money` is a count of a currency's smallest unit, and `lc_monetary` says where its decimal point stands. The log
//! writes it with two places whatever the currency, so it means the same only where both sides count alike.

use walrace_event::{Problem, Table, TypeKind};

use crate::feed::Feed;

pub const USUAL_SCALE: u8 = 2;

/// Refuses a feed that would multiply amounts by a power of ten. `scale` is the subscriber's.
pub fn require_same_amounts(feed: &Feed, scale: u8) -> Result<(), Problem> {
    let published = feed.source.facts.money_scale.unwrap_or(USUAL_SCALE);
    if (published, scale) == (USUAL_SCALE, USUAL_SCALE) {
        return Ok(());
    }
    let is_money = |type_name: &str| holds_money(&feed.source, type_name);
    let mut computed = feed.source.carried().enumerate().filter(|(at, _)| feed.projection.computes_with(*at));
    let misread = computed.find(|(_, column)| published != USUAL_SCALE && is_money(&column.base_type));
    let mut written = feed.table.carried().enumerate();
    let miswritten = written.find(|(at, column)| {
        let theirs = feed.written.contains(at).then(|| &feed.column(*at).base_type);
        let sent = if is_money(&column.base_type) { published } else { USUAL_SCALE };
        sent != if theirs.is_some_and(|theirs| is_money(theirs)) { scale } else { USUAL_SCALE }
    });
    let Some((_, column)) = misread.or(miswritten) else { return Ok(()) };
    Err(Problem::setup(
        format!(
            "the amounts in column {} of {} would change: lc_monetary gives money {published} decimal places on the \
             publisher and {scale} on the subscriber, and any other type or expression reads it with two",
            column.name, feed.source
        ),
        "copy it to a money column under the publisher's lc_monetary, drop it in a mapping, or make it numeric on the publisher",
    ))
}

/// Goes by name, and errs on the side of yes.
fn holds_money(table: &Table, type_name: &str) -> bool {
    let mentions = |sql: &str, word: &str| sql.split(|c: char| " ,()[]\"".contains(c)).any(|found| found == word);
    let mut made_of_others = table.types.iter().filter(|known| !matches!(known.kind, TypeKind::Enum | TypeKind::Other));
    mentions(type_name, "money")
        || table.types.iter().any(|known| mentions(&known.sql, "money"))
            && made_of_others.any(|known| type_name.contains(&known.name))
}
