//! Debezium's mapping of types.

use walrace_event::{TypeKind, UserType};

use super::time::Unit;
use super::{BadValue, UNREADABLE, array, decimal, time};
use crate::connect::{Datum, Kind, Schema};
use crate::{BinaryMode, DecimalMode, Settings, TimeMode};

const UNAVAILABLE: &str = "__debezium_unavailable_value";
/// Java's name-based UUID of that text.
const UNAVAILABLE_UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";

/// How a type's text becomes a value.
pub(super) enum Form {
    Boolean,
    Integer,
    Float,
    Text,
    Json,
    Uuid,
    Hstore,
    Bytes(BinaryMode),
    /// A type that Debezium does not know, as the bytes of its text.
    Unknown(BinaryMode),
    Bits,
    Point,
    /// `scale` is `None` if each value has its own.
    Decimal {
        mode: DecimalMode,
        scale: Option<i64>,
    },
    Date,
    Time(Unit),
    Timestamp(Unit),
    ZonedTime,
    ZonedTimestamp {
        digits: usize,
    },
    Interval,
    Array(Box<Form>),
}

impl Form {
    /// `sql` is the type as `format_type` prints it.
    pub(super) fn of(sql: &str, types: &[UserType], settings: &Settings) -> (Self, Schema) {
        let user = |sql: &str| types.iter().find(|it| sql.replace('"', "") == format!("{}.{}", it.schema, it.name));
        if let Some(element) = sql.strip_suffix("[]") {
            return match Self::of(element, types, settings) {
                unknown @ (Self::Unknown(_), _) => unknown,
                (form, schema) => {
                    let optional = schema.name.as_deref() != Some("io.debezium.data.Enum");
                    (Self::Array(form.into()), Schema::of(Kind::Array(Schema { optional, ..schema }.into())))
                }
            };
        }
        match user(sql).map(|it| (it, it.extension.as_deref())) {
            None => Self::of_built_in(sql, settings),
            Some((it, _)) if it.kind == TypeKind::Enum => {
                let labels: Vec<_> = it.labels.iter().map(|label| label.replace(',', "\\,")).collect();
                (Self::Text, data(Kind::String, "Enum").parameter("allowed", labels.join(",")))
            }
            Some((_, Some("citext"))) => (Self::Text, Schema::of(Kind::String)),
            Some((it, Some("hstore"))) if it.name == "hstore" => (Self::Hstore, data(Kind::String, "Json")),
            Some((it, Some("ltree"))) if it.name == "ltree" => (Self::Text, data(Kind::String, "Ltree")),
            Some(_) => (Self::Unknown(settings.binary_mode), settings.binary_mode.schema()),
        }
    }

    fn of_built_in(sql: &str, settings: &Settings) -> (Self, Schema) {
        let (before, rest) = sql.split_once('(').unwrap_or((sql, ")"));
        let (modifiers, after) = rest.split_once(')').unwrap_or_default();
        let mut modifiers = modifiers.split(',').map(|number| number.trim().parse::<i64>().ok());
        let (size, scale) = (modifiers.next().flatten(), modifiers.next().flatten());
        let (plain, mode) = (|form, kind| (form, Schema::of(kind)), settings.time_mode);
        let coarse = size.is_some_and(|digits| digits <= 3);
        // A definition that was read under `quote_all_identifiers` has names such as "text".
        match format!("{before}{after}").replace('"', "").as_str() {
            "boolean" => plain(Self::Boolean, Kind::Boolean),
            "smallint" => plain(Self::Integer, Kind::Int16),
            "integer" => plain(Self::Integer, Kind::Int32),
            "bigint" | "oid" => plain(Self::Integer, Kind::Int64),
            "real" => plain(Self::Float, Kind::Float32),
            "double precision" => plain(Self::Float, Kind::Float64),
            "text" | "character varying" | "character" | "bpchar" | "name" | "char" | "inet" | "cidr" | "macaddr"
            | "macaddr8" | "int4range" | "int8range" | "numrange" | "tsrange" | "tstzrange" | "daterange" => {
                plain(Self::Text, Kind::String)
            }
            "bytea" => (Self::Bytes(settings.binary_mode), settings.binary_mode.schema()),
            "json" | "jsonb" => (Self::Json, data(Kind::String, "Json")),
            "uuid" => (Self::Uuid, data(Kind::String, "Uuid")),
            "xml" => (Self::Text, data(Kind::String, "Xml")),
            "tsvector" => (Self::Text, data(Kind::String, "Tsvector")),
            "bit" | "bit varying" if size == Some(1) => plain(Self::Boolean, Kind::Boolean),
            "bit" | "bit varying" => {
                (Self::Bits, data(Kind::Bytes, "Bits").parameter("length", size.unwrap_or(i32::MAX.into())))
            }
            "point" => (Self::Point, point_schema()),
            "numeric" => Self::decimal(settings.decimal_mode, size, size.map(|_| scale.unwrap_or(0))),
            "money" => Self::decimal(settings.decimal_mode, None, Some(2)),
            "date" if mode == TimeMode::Connect => (Self::Date, connect(Kind::Int32, "Date")),
            "date" => (Self::Date, temporal(Kind::Int32, "Date")),
            "time without time zone" => match mode {
                TimeMode::Connect => (Self::Time(Unit::Milli), connect(Kind::Int32, "Time")),
                TimeMode::Adaptive if coarse => (Self::Time(Unit::Milli), temporal(Kind::Int32, "Time")),
                _ => (Self::Time(Unit::Micro), temporal(Kind::Int64, "MicroTime")),
            },
            "timestamp without time zone" => match mode {
                TimeMode::Connect => (Self::Timestamp(Unit::Milli), connect(Kind::Int64, "Timestamp")),
                _ if coarse => (Self::Timestamp(Unit::Milli), temporal(Kind::Int64, "Timestamp")),
                _ => (Self::Timestamp(Unit::Micro), temporal(Kind::Int64, "MicroTimestamp")),
            },
            "time with time zone" => (Self::ZonedTime, temporal(Kind::String, "ZonedTime")),
            "timestamp with time zone" => {
                let digits = size.unwrap_or(6).clamp(0, 6) as usize;
                (Self::ZonedTimestamp { digits }, temporal(Kind::String, "ZonedTimestamp"))
            }
            name if name.starts_with("interval") => (Self::Interval, temporal(Kind::Int64, "MicroDuration")),
            _ => (Self::Unknown(settings.binary_mode), settings.binary_mode.schema()),
        }
    }

    fn decimal(mode: DecimalMode, precision: Option<i64>, scale: Option<i64>) -> (Self, Schema) {
        (Self::Decimal { mode, scale }, decimal::schema(mode, precision, scale))
    }

    pub(super) fn read(&self, text: &str) -> Result<Datum, BadValue> {
        let datum = match self {
            Self::Array(element) => return array::read(text, |text| element.read(text)),
            Self::Decimal { mode, scale } => return decimal::read(text, *mode, *scale),
            Self::Boolean => Some(Datum::Boolean(matches!(text, "t" | "true" | "1"))),
            Self::Integer => text.parse().ok().map(Datum::Integer),
            Self::Float => text.parse().ok().map(Datum::Float),
            Self::Text | Self::Json | Self::Uuid => Some(text.to_owned().into()),
            Self::Hstore => array::hstore_as_json(text).map(Datum::from),
            Self::Bytes(mode) => {
                text.strip_prefix("\\x").and_then(|digits| hex::decode(digits).ok()).map(|it| mode.datum(it))
            }
            Self::Unknown(mode) => Some(mode.datum(text.as_bytes().to_vec())),
            Self::Bits => Some(bits(text).into()),
            Self::Point => point(text),
            Self::Date => time::days(text).map(Datum::Integer),
            Self::Time(unit) => time::time(text, *unit).map(Datum::Integer),
            Self::Timestamp(unit) => time::timestamp(text, *unit).map(Datum::Integer),
            Self::ZonedTime => time::zoned_time(text).map(Datum::from),
            Self::ZonedTimestamp { digits } => time::zoned_timestamp(text, *digits).map(Datum::from),
            Self::Interval => time::interval(text).map(Datum::Integer),
        };
        datum.ok_or(UNREADABLE)
    }

    /// What stands for a required value that is not known.
    pub(super) fn zero(&self) -> Result<Datum, BadValue> {
        match self {
            Self::Text | Self::Json | Self::Uuid | Self::Hstore => Ok("".into()),
            Self::Bytes(mode) | Self::Unknown(mode) => Ok(mode.datum(Vec::new())),
            Self::Bits => Ok(Vec::new().into()),
            Self::Date | Self::Time(_) | Self::Timestamp(_) | Self::Interval => Ok(Datum::Integer(0)),
            Self::Boolean | Self::Integer | Self::Float | Self::Decimal { .. } => self.read("0"),
            Self::ZonedTime => self.read("00:00:00+00"),
            Self::ZonedTimestamp { .. } => Ok("1970-01-01T00:00:00Z".into()),
            Self::Point => self.read("(0,0)"),
            Self::Array(_) => Ok(Datum::List(Vec::new())),
        }
    }

    /// What stands for a large value that an update left alone.
    pub(super) fn placeholder(&self) -> Option<Datum> {
        Some(match self {
            Self::Bytes(mode @ BinaryMode::Bytes) | Self::Unknown(mode @ BinaryMode::Bytes) => mode.datum(UNAVAILABLE),
            Self::Text | Self::Json | Self::Hstore | Self::Bytes(_) | Self::Unknown(_) => UNAVAILABLE.into(),
            Self::Array(element) => Datum::List(match **element {
                Self::Integer => UNAVAILABLE.bytes().map(|byte| Datum::Integer(byte.into())).collect(),
                Self::Uuid => vec![UNAVAILABLE_UUID.into()],
                _ => vec![element.placeholder()?],
            }),
            _ => return None,
        })
    }
}

fn data(kind: Kind, name: &str) -> Schema {
    Schema::semantic(kind, &format!("io.debezium.data.{name}"))
}

fn temporal(kind: Kind, name: &str) -> Schema {
    Schema::semantic(kind, &format!("io.debezium.time.{name}"))
}

fn connect(kind: Kind, name: &str) -> Schema {
    Schema::semantic(kind, &format!("org.apache.kafka.connect.data.{name}"))
}

/// The bits as a number, with its least byte first and no zero byte last.
fn bits(text: &str) -> Vec<u8> {
    let byte = |bits: &[u8]| bits.iter().fold(0, |byte, bit| byte << 1 | u8::from(*bit == b'1'));
    text.trim_start_matches('0').as_bytes().rchunks(8).map(byte).collect()
}

fn point_schema() -> Schema {
    let fields = [
        ("x", Schema::of(Kind::Float64)),
        ("y", Schema::of(Kind::Float64)),
        ("wkb", Schema::of(Kind::Bytes).optional()),
        ("srid", Schema::of(Kind::Int32).optional()),
    ];
    Schema { doc: Some("Geometry (POINT)"), ..Schema::record("io.debezium.data.geometry.Point", fields).version(1) }
}

fn point(text: &str) -> Option<Datum> {
    let (x, y) = text.strip_prefix('(')?.strip_suffix(')')?.split_once(',')?;
    let (x, y): (f64, f64) = (x.parse().ok()?, y.parse().ok()?);
    // Well-known binary: little-endian, then the type.
    let wkb = [&[1, 1, 0, 0, 0][..], &x.to_le_bytes(), &y.to_le_bytes()].concat();
    Some(Datum::List(vec![Datum::Float(x), Datum::Float(y), wkb.into(), Datum::Null]))
}
