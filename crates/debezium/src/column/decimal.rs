//! `numeric` and `money`.

use bigdecimal::BigDecimal;

use super::{BadValue, UNREADABLE};
use crate::DecimalMode;
use crate::connect::{Datum, Kind, Schema};

const NOT_FINITE: BadValue = BadValue("has a NaN or an infinity", "set decimal_mode to \"string\" or \"double\"");

pub(super) fn schema(mode: DecimalMode, precision: Option<i64>, scale: Option<i64>) -> Schema {
    match (mode, scale) {
        (DecimalMode::Double, _) => Schema::of(Kind::Float64),
        (DecimalMode::String, _) => Schema::of(Kind::String),
        (DecimalMode::Precise, Some(scale)) => {
            let schema = Schema::semantic(Kind::Bytes, "org.apache.kafka.connect.data.Decimal");
            let schema = schema.parameter("scale", scale);
            precision.into_iter().fold(schema, |schema, digits| schema.parameter("connect.decimal.precision", digits))
        }
        (DecimalMode::Precise, None) => {
            let fields = [("scale", Schema::of(Kind::Int32)), ("value", Schema::of(Kind::Bytes))];
            let schema = Schema::record("io.debezium.data.VariableScaleDecimal", fields).version(1);
            Schema { doc: Some("Variable scaled decimal"), ..schema }
        }
    }
}

pub(super) fn read(text: &str, mode: DecimalMode, scale: Option<i64>) -> Result<Datum, BadValue> {
    let special = match text {
        "NaN" => Some("NAN"),
        "Infinity" => Some("POSITIVE_INFINITY"),
        "-Infinity" => Some("NEGATIVE_INFINITY"),
        _ => None,
    };
    // Money is printed as -$1,234.50.
    let plain = text.replace(['$', ','], "");
    let exact = || {
        let value: BigDecimal = plain.parse().map_err(|_| UNREADABLE)?;
        let scaled = scale.map_or_else(|| value.clone(), |scale| value.with_scale(scale));
        if scaled == value { Ok(scaled) } else { Err(UNREADABLE) }
    };
    match (mode, special) {
        (DecimalMode::Double, _) => plain.parse().map(Datum::Float).map_err(|_| UNREADABLE),
        (DecimalMode::String, Some(name)) => Ok(name.into()),
        (DecimalMode::String, None) => Ok(exact()?.to_plain_string().into()),
        (DecimalMode::Precise, Some(_)) => Err(NOT_FINITE),
        (DecimalMode::Precise, None) => {
            // A value with a scale of its own has no trailing zeros after the point.
            let value = exact()?;
            let least = || value.normalized().fractional_digit_count().max(0);
            let (units, own_scale) = value.with_scale(scale.unwrap_or_else(least)).into_bigint_and_scale();
            let units = units.to_signed_bytes_be().into();
            Ok(if scale.is_some() { units } else { Datum::List(vec![Datum::Integer(own_scale), units]) })
        }
    }
}
