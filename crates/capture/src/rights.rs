//! What the role lacks to copy a table. A snapshot reads the published columns with row security off.

use walrace_event::{Problem, Table};
use walrace_postgres::Connection;

use crate::Error;

pub(crate) async fn missing(client: &Connection, table: &Table) -> Result<Vec<Problem>, Error> {
    const SQL: &str = "
        SELECT quote_ident(current_user), quote_ident(n.nspname), quote_ident(c.relname),
               has_schema_privilege(n.oid, 'USAGE') IS FALSE,
               (SELECT bool_and(has_column_privilege(c.oid, number::int2, 'SELECT')) FROM unnest($2::int4[]) number) IS FALSE,
               row_security_active(c.oid) IS TRUE
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = $1";
    let columns: Vec<_> = table.carried().map(|column| column.number).collect();
    let Some(row) = client.query_opt(SQL, &[&table.id, &columns]).await? else { return Ok(Vec::new()) };
    let (role, schema, name): (&str, &str, &str) = (row.get(0), row.get(1), row.get(2));
    let problems = [
        (
            3,
            format!("the role {role} may not use the schema {schema}"),
            format!("GRANT USAGE ON SCHEMA {schema} TO {role};"),
        ),
        (
            4,
            format!("the role {role} may not read {table}, so cannot copy it"),
            format!("GRANT SELECT ON {schema}.{name} TO {role};"),
        ),
        (
            5,
            format!("row-level security on {table} would hide rows from a copy, but not from the stream"),
            format!("ALTER ROLE {role} BYPASSRLS;"),
        ),
    ];
    let found = problems.into_iter().filter(|(column, ..)| row.get(*column));
    let problem = |(column, cause, remedy): (usize, String, String)| {
        let mut problem = Problem::setup(cause, remedy);
        problem.remedy_for_all = (column == 4).then(|| format!("GRANT pg_read_all_data TO {role};"));
        problem
    };
    Ok(found.map(problem).collect())
}
