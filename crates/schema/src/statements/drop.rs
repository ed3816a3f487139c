//! Statements that drop an object, and nothing that depends on it.

use walrace_event::quote_ident;

use super::Writer;
use super::create::option_name;
use crate::{Kind, Object};

impl Writer<'_> {
    /// Empty for what goes only with something else, such as an inherited column.
    pub fn drop(&self, object: &Object) -> Vec<String> {
        Vec::from_iter(self.removal(object))
    }

    fn removal(&self, object: &Object) -> Option<String> {
        let (tree, only, column) = (self.alter_tree(object), self.alter_only(object), self.in_column(object));
        let name = quote_ident(&object.name);
        Some(match object.id.kind {
            _ if object.is_inherited() => return None,
            Kind::IndexAttachment | Kind::Other => return None,
            Kind::Column => match object.parent?.kind {
                Kind::Table => format!("{tree} DROP COLUMN {name}"),
                Kind::Composite => format!("{tree} DROP ATTRIBUTE {name}"),
                _ => return None,
            },
            Kind::NotNull => format!("{tree}{column} DROP NOT NULL"),
            Kind::Default => format!("{only}{column} DROP DEFAULT"),
            Kind::Identity => format!("{tree}{column} DROP IDENTITY"),
            Kind::SequenceOwner => format!("{tree} OWNED BY NONE"),
            // A partition's key or index may have gone with its parent's.
            Kind::Check | Kind::Key | Kind::ForeignKey => format!("{tree} DROP CONSTRAINT IF EXISTS {name}"),
            Kind::Index => format!("DROP INDEX IF EXISTS {}", self.qualified(object)),
            Kind::Attachment if object.sql.is_empty() => format!("{tree} NO INHERIT {}", self.attached_to(object)),
            Kind::Attachment => {
                format!("ALTER TABLE {} DETACH PARTITION {}", self.attached_to(object), self.whole_name(object))
            }
            Kind::ReplicaIdentity => format!("{only} REPLICA IDENTITY DEFAULT"),
            Kind::Setting => match object.name.as_str() {
                "row security" => format!("{only} DISABLE ROW LEVEL SECURITY"),
                "force row security" => format!("{only} NO FORCE ROW LEVEL SECURITY"),
                "cluster" => format!("{only} SET WITHOUT CLUSTER"),
                "storage" => format!("{only}{column} SET STORAGE {}", object.detail("default")?),
                "compression" => format!("{only}{column} SET COMPRESSION DEFAULT"),
                "statistics" => format!("{only}{column} SET STATISTICS -1"),
                _ => format!("{only}{column} RESET ({})", option_name(object)),
            },
            // It may have gone with the column that owned it.
            Kind::Sequence => format!("DROP SEQUENCE IF EXISTS {}", self.qualified(object)),
            _ => format!("DROP {}", self.target(object)),
        })
    }
}
