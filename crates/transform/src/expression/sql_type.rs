//! The types that expressions tell apart, and which of them convert without a cast.

use std::fmt;

use walrace_event::{Encoding, TypeKind, UserType};

use super::{Evaluated, EvaluationError};
use crate::lexer;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Type {
    /// A string literal or NULL, until its context gives it a type.
    Unknown,
    Boolean,
    Smallint,
    Integer,
    Bigint,
    Numeric,
    Real,
    Double,
    Text,
    Varchar,
    Char,
    Bytea,
    Date,
    Timestamp,
    Timestamptz,
    Json,
    Jsonb,
    Uuid,
    /// A user's type, taken for an enum: equal values have equal text. With its labels, if it is known to be one.
    Label(String, Option<Vec<String>>),
    /// A type that can only be carried along.
    Opaque(String),
}

/// Built-in and well-known extension types. A column's definition does not say what kind any other type is.
const OPAQUE: &str = "aclitem bit box cid cidr circle citext cube datemultirange daterange geography geometry halfvec \
    hstore inet int2vector int4multirange int4range int8multirange int8range interval jsonpath line lseg ltree macaddr \
    macaddr8 money name nummultirange numrange oid oidvector path pg_lsn pg_snapshot point polygon regclass regproc \
    regtype sparsevec tid time tsmultirange tsquery tsrange tstzmultirange tstzrange tsvector txid_snapshot vector \
    xid xid8 xml \"char\"";

impl Type {
    /// The type with this name, as `format_type` prints it.
    pub(super) fn of_column(name: &str, types: &[UserType]) -> Self {
        Self::built_in(&split_modifier(name).0).unwrap_or_else(|| {
            let word = name.split([' ', '(']).next().and_then(|name| name.rsplit('.').next()).unwrap_or(name);
            let opaque = name.ends_with(']') || OPAQUE.split(' ').any(|known| known == word);
            if opaque { Self::Opaque(name.to_owned()) } else { Self::Label(name.to_owned(), labels(name, types)) }
        })
    }

    pub(super) fn built_in(name: &str) -> Option<Self> {
        Some(match name {
            "boolean" | "bool" => Self::Boolean,
            "smallint" | "int2" => Self::Smallint,
            "integer" | "int" | "int4" => Self::Integer,
            "bigint" | "int8" => Self::Bigint,
            "numeric" | "decimal" | "dec" => Self::Numeric,
            "real" | "float4" => Self::Real,
            "double precision" | "float8" | "float" => Self::Double,
            "text" => Self::Text,
            "character varying" | "char varying" | "varchar" => Self::Varchar,
            "character" | "char" | "bpchar" => Self::Char,
            "bytea" => Self::Bytea,
            "date" => Self::Date,
            "timestamp" | "timestamp without time zone" => Self::Timestamp,
            "timestamptz" | "timestamp with time zone" => Self::Timestamptz,
            "json" => Self::Json,
            "jsonb" => Self::Jsonb,
            "uuid" => Self::Uuid,
            _ => return None,
        })
    }

    pub(super) fn encoding(&self) -> Encoding {
        match self {
            Self::Boolean => Encoding::Boolean,
            Self::Smallint | Self::Integer | Self::Bigint => Encoding::Long,
            Self::Real | Self::Double => Encoding::Double,
            Self::Bytea => Encoding::Bytes,
            _ => Encoding::String,
        }
    }

    pub(super) fn is_integer(&self) -> bool {
        self.encoding() == Encoding::Long
    }

    pub(super) fn is_float(&self) -> bool {
        self.encoding() == Encoding::Double
    }

    pub(super) fn is_number(&self) -> bool {
        self.is_integer() || self.is_float() || *self == Self::Numeric
    }

    pub(super) fn is_string(&self) -> bool {
        matches!(self, Self::Unknown | Self::Text | Self::Varchar | Self::Char)
    }

    pub(super) fn is_time(&self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::Timestamptz)
    }

    pub(super) fn is_json(&self) -> bool {
        matches!(self, Self::Json | Self::Jsonb)
    }

    /// Whether PostgreSQL converts this type to the other without being asked.
    pub(super) fn widens_to(&self, other: &Self) -> bool {
        const WIDENING_ORDERS: [&[Type]; 2] = [
            &[Type::Smallint, Type::Integer, Type::Bigint, Type::Numeric, Type::Real, Type::Double],
            &[Type::Date, Type::Timestamp, Type::Timestamptz],
        ];
        self == other
            || *self == Self::Unknown
            || (self.is_string() && other.is_string() && *other != Self::Unknown)
            || WIDENING_ORDERS.iter().any(|order| order.iter().skip_while(|ty| *ty != self).any(|ty| ty == other))
    }

    /// The type that holds both. Among strings, the first wins.
    pub(super) fn common(&self, other: &Self) -> Option<Self> {
        if other.widens_to(self) { Some(self.clone()) } else { self.widens_to(other).then(|| other.clone()) }
    }
}

fn labels(name: &str, types: &[UserType]) -> Option<Vec<String>> {
    let parts: Vec<_> = lexer::tokens(name).filter_map(|token| token.name()).collect();
    let named = types.iter().find(|it| it.kind == TypeKind::Enum && parts == [&*it.schema, &*it.name]);
    named.map(|it| it.labels.clone())
}

/// Splits `timestamp(3) with time zone` into `timestamp with time zone` and `3`.
pub(super) fn split_modifier(name: &str) -> (String, Option<&str>) {
    match name.split_once('(').and_then(|(head, rest)| Some((head, rest.split_once(')')?))) {
        Some((head, (modifier, tail))) => (format!("{head}{tail}"), Some(modifier)),
        None => (name.to_owned(), None),
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unknown => "unknown",
            Self::Boolean => "boolean",
            Self::Smallint => "smallint",
            Self::Integer => "integer",
            Self::Bigint => "bigint",
            Self::Numeric => "numeric",
            Self::Real => "real",
            Self::Double => "double precision",
            Self::Text => "text",
            Self::Varchar => "character varying",
            Self::Char => "bpchar",
            Self::Bytea => "bytea",
            Self::Date => "date",
            Self::Timestamp => "timestamp without time zone",
            Self::Timestamptz => "timestamp with time zone",
            Self::Json => "json",
            Self::Jsonb => "jsonb",
            Self::Uuid => "uuid",
            Self::Label(name, _) | Self::Opaque(name) => name,
        })
    }
}

/// Checks a result against its integer type. `None` stands for one beyond 64 bits.
pub(super) fn fit(value: Option<i64>, ty: &Type) -> Evaluated<i64> {
    match ty {
        Type::Smallint => {
            value.filter(|value| i16::try_from(*value).is_ok()).ok_or(EvaluationError("smallint out of range"))
        }
        Type::Integer => {
            value.filter(|value| i32::try_from(*value).is_ok()).ok_or(EvaluationError("integer out of range"))
        }
        _ => value.ok_or(EvaluationError("bigint out of range")),
    }
}
