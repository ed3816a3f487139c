//! Whether the published tables can be copied, streamed, and still written by the application.

use std::collections::HashSet;

use walrace_event::{Identity, Problem, Table};
use walrace_postgres::{Connection, quote_ident};

use super::{Findings, read_tables};
use crate::hazards::{self, LeafIdentity, Member};
use crate::{Error, rights, unpublished};

pub(super) async fn check(client: &Connection, publication: &str, findings: &mut Findings) -> Result<(), Error> {
    let tables = read_tables(client, publication).await?;
    if tables.is_empty() {
        let remedy = format!("ALTER PUBLICATION {} ADD TABLE ...", quote_ident(publication));
        findings.warnings.push(Error::setup("the publication has no tables", remedy));
    }
    let ids: Vec<_> = tables.iter().map(|table| table.id).collect();
    let left_out = unpublished::partitions(client, publication, &ids).await?;
    findings.warnings.extend(left_out.into_iter().map(|partition| partition.problem.into()));
    let members: Vec<_> = tables.iter().map(|table| member(table)).collect();
    let leaves = hazards::leaves(client, &members, false).await?;
    let generated = hazards::publishes_generated(client, publication).await?;
    let mut reported = HashSet::new();
    for (table, member) in tables.iter().zip(&members) {
        // A schema's problem is the same for each of its tables.
        let missing = rights::missing(client, table).await?.into_iter();
        findings.errors.extend(missing.filter(|problem| reported.insert(problem.cause.clone())).map(Error::from));
        findings.errors.extend(table.defect.iter().map(|defect| Problem::from_defect(defect).context(table).into()));
        if table.operations.update || table.operations.delete {
            let leaves = leaves.get(&table.id).map_or(&[][..], Vec::as_slice);
            if let Err(error) = identity(client, table, member, leaves, generated, findings).await {
                let problem = format!("cannot examine the row filter of {table}: {error}");
                findings.warnings.push(Error::setup(problem, "mend the errors, and check again"));
            }
        }
    }
    Ok(())
}

fn member(table: &Table) -> Member<'_> {
    let column_list = table.column_list.then(|| table.carried().map(|column| column.name.as_str()).collect());
    Member { id: table.id, row_filter: table.row_filter.as_deref(), column_list }
}

async fn identity(
    client: &Connection,
    table: &Table,
    member: &Member<'_>,
    leaves: &[LeafIdentity],
    publishes_generated: bool,
    findings: &mut Findings,
) -> Result<(), Error> {
    let before = findings.errors.len();
    for leaf in leaves {
        if let Some(hazard) = leaf.hazard(client, member, publishes_generated).await? {
            findings.errors.push(hazard);
        } else if let Some(filter) = member.row_filter.filter(|_| table.operations.update && !leaf.full)
            && table.carried().any(|column| column.toastable && !column.key)
        {
            let problem = format!(
                "{} has the row filter {filter} without REPLICA IDENTITY FULL: an update that moves a row into the \
                 filter arrives without the large values that it left unchanged",
                leaf.name
            );
            let remedy = leaf
                .full_identity_statement(member)
                .unwrap_or_else(|| "never update the columns of the filter".to_owned());
            findings.warnings.push(Error::setup(problem, remedy));
        }
    }
    if table.identity == Identity::Nothing && findings.errors.len() == before {
        findings.errors.push(Error::setup(
            format!("{table} is published as the root of its partitions, and has no replica identity of its own"),
            "give it a primary key, or set publish_via_partition_root = false",
        ));
    }
    Ok(())
}
