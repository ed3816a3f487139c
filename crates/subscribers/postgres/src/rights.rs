//! Rights that the role lacks on tables which others made.

use walrace_event::Problem;
use walrace_plan::TargetName;

use super::{PostgresEngine, qualified};

impl PostgresEngine {
    /// A member of a superuser's role could become that superuser, so that is never advised.
    pub(super) async fn find_unalterable(&self, tables: &[TargetName]) -> Result<Vec<Problem>, Problem> {
        const SQL: &str = "
            SELECT nspname::text, relname::text, quote_ident(current_user), quote_ident(rolname), rolsuper
            FROM unnest($1::text[], $2::text[]) wanted(schema, name)
            JOIN pg_namespace n ON nspname = wanted.schema::name
            JOIN pg_class c ON (relnamespace, relname) = (n.oid, wanted.name::name) AND relkind IN ('r', 'p')
            JOIN pg_roles r ON r.oid = relowner
            WHERE NOT pg_has_role(relowner, 'USAGE') ORDER BY 1, 2";
        let (schemas, names): (Vec<_>, Vec<_>) = tables.iter().map(|it| (it.schema.as_str(), it.name.as_str())).unzip();
        let problem = |row: &tokio_postgres::Row| {
            let name = TargetName { schema: row.get(0), name: row.get(1) };
            let (role, owner, is_superuser): (&str, &str, bool) = (row.get(2), row.get(3), row.get(4));
            let remedy = match is_superuser {
                true => format!("ALTER TABLE {} OWNER TO {role}", qualified(&name)),
                false => format!("GRANT {owner} TO {role}"),
            };
            let cause =
                format!("role {role} may not alter {name}, which {owner} owns, so a migration of it would be a stop");
            Problem::setup(cause, format!("on the subscriber, {remedy};"))
        };
        Ok(self.client.query(SQL, &[&schemas, &names]).await?.iter().map(problem).collect())
    }

    /// Gives the rights to write to all the tables that this one's owner has or will make in its schema.
    pub(super) async fn grant_on_all(&self, table: &TargetName) -> Result<Option<String>, Problem> {
        const SQL: &str = "
            SELECT format('on the subscriber, GRANT %1$s ON ALL TABLES IN SCHEMA %2$I TO %3$I; \
                           ALTER DEFAULT PRIVILEGES FOR ROLE %4$I IN SCHEMA %2$I GRANT %1$s ON TABLES TO %3$I;',
                          'SELECT, INSERT, UPDATE, DELETE, TRUNCATE', nspname, current_user, pg_get_userbyid(relowner))
            FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE (nspname, relname) = ($1, $2)";
        Ok(self.client.query_opt(SQL, &[&table.schema, &table.name]).await?.map(|row| row.get(0)))
    }
}
