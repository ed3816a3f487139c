//! Gives drafts their comments, their needs and their `code`.

use std::collections::{BTreeSet, HashMap};

use tokio_postgres::SimpleQueryRow;
use walrace_schema::{Id, Kind, Object};

use super::code::Code;
use super::draft::{Address, Draft};
use super::rows::{id, number, oid_array, query, text};
use crate::{Connection, Error};

pub(super) async fn add(client: &Connection, drafts: &mut [Draft]) -> Result<(), Error> {
    let objects: BTreeSet<_> = drafts.iter().flat_map(|draft| &draft.addresses).map(|at| (at[0], at[1])).collect();
    let sql = include_str!("links.sql")
        .replace("$classes", &oid_array(objects.iter().map(|object| object.0)))
        .replace("$objects", &oid_array(objects.iter().map(|object| object.1)));
    let (rows, code) = tokio::try_join!(query(client, &sql), Code::read(client, drafts))?;
    let (mut comments, mut needs) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
    for (address, row) in rows.iter().filter_map(|row| Some((address(row)?, row))) {
        comments.extend(text(row, "comment").map(|comment| (address, comment)));
        if let Some(need) = text(row, "need").and_then(id) {
            needs.entry(address).or_default().push((need, text(row, "deptype") == Some("a")));
        }
    }
    for Draft { object, addresses, calls } in drafts {
        // A domain's default shares the domain's address.
        if object.id.kind != Kind::Default {
            object.comment = addresses.first().and_then(|address| comments.get(address)).map(|&text| text.to_owned());
        }
        let found = addresses.iter().filter_map(|address| needs.get(address)).flatten();
        let found = found.filter(|&&(need, is_automatic)| is_own_need(object, need, is_automatic));
        let found: BTreeSet<Id> = found.map(|&(need, _)| need).collect();
        object.needs.extend(found);
        object.code = code.reason(object, calls);
    }
    Ok(())
}

fn address(row: &SimpleQueryRow) -> Option<Address> {
    Some([number(row, "classid")?, number(row, "objid")?, number(row, "objsubid")?])
}

/// PostgreSQL records some needs of a part under the whole: a partition's parent, a sequence's column, and what a
/// domain's default uses.
fn is_own_need(object: &Object, need: Id, is_automatic: bool) -> bool {
    let is_of_part = match object.id.kind {
        Kind::Table | Kind::Sequence => is_automatic,
        Kind::Domain => matches!(need.kind, Kind::Function | Kind::Operator | Kind::Sequence),
        _ => false,
    };
    !is_of_part && need != object.id && Some(need) != object.parent && !object.needs.contains(&need)
}
