//! What a column of the subscriber can hold, read from its declared type.

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Integer {
        min: i128,
        max: i128,
    },
    Bit(usize),
    Decimal {
        precision: usize,
        scale: usize,
    },
    /// With a `scale`, the server rounds to that many decimals.
    Float {
        single: bool,
        scale: Option<usize>,
    },
    /// A `padded` column forgets trailing spaces.
    Text {
        most_chars: usize,
        padded: bool,
    },
    LongText {
        most_bytes: u64,
    },
    /// A `padded` column fills up with zeros.
    Binary {
        most_bytes: u64,
        padded: bool,
    },
    Date,
    /// With the digits of a second that it keeps.
    DateTime(usize),
    Time(usize),
    /// The labels as the catalog quotes them, each between commas.
    Labels(String),
    /// The server reads it from text, or refuses it.
    Other,
}

impl Kind {
    pub(super) fn of(declared: &str) -> Self {
        let name = declared.split(['(', ' ']).next().unwrap_or_default();
        let (first, second) = modifiers(declared);
        let length = first.unwrap_or(0);
        let integer = |bits: u32| match declared.contains("unsigned") {
            true => Self::Integer { min: 0, max: (1 << bits) - 1 },
            false => Self::Integer { min: -(1 << (bits - 1)), max: (1 << (bits - 1)) - 1 },
        };
        let most_bytes = match name {
            "tinytext" | "tinyblob" => 0xFF,
            "text" | "blob" => 0xFFFF,
            "mediumtext" | "mediumblob" => 0xFF_FFFF,
            _ => 0xFFFF_FFFF,
        };
        match name {
            "tinyint" => integer(8),
            "smallint" => integer(16),
            "mediumint" => integer(24),
            "int" => integer(32),
            "bigint" => integer(64),
            "year" => Self::Integer { min: 1901, max: 2155 },
            "bit" => Self::Bit(length),
            "decimal" => Self::Decimal { precision: length, scale: second.unwrap_or(0) },
            "float" | "double" => Self::Float { single: name == "float", scale: second },
            "char" | "varchar" => Self::Text { most_chars: length, padded: name == "char" },
            "tinytext" | "text" | "mediumtext" | "longtext" => Self::LongText { most_bytes },
            "binary" | "varbinary" => Self::Binary { most_bytes: length as u64, padded: name == "binary" },
            "tinyblob" | "blob" | "mediumblob" | "longblob" => Self::Binary { most_bytes, padded: false },
            "date" => Self::Date,
            "datetime" | "timestamp" => Self::DateTime(length),
            "time" => Self::Time(length),
            "enum" | "set" => Self::Labels(format!(",{},", declared[name.len()..].trim_matches(['(', ')']))),
            _ => Self::Other,
        }
    }

    /// Whether the server compares it under a collation, which may hold different values equal.
    pub(super) fn is_collated(&self) -> bool {
        matches!(self, Self::Text { .. } | Self::LongText { .. } | Self::Labels(_))
    }
}

/// The numbers in a type's parentheses, in either engine's spelling.
pub(super) fn modifiers(declared: &str) -> (Option<usize>, Option<usize>) {
    let mut numbers = declared.split(['(', ')']).nth(1).unwrap_or_default().split(',').map(|part| part.parse().ok());
    (numbers.next().flatten(), numbers.next().flatten())
}
