//! COPY's text format, with the default delimiter and null marker.

use std::borrow::Cow;
use std::iter;

use memchr::{memchr, memchr2};

/// Appends one field, byte for byte as `COPY TO` writes it.
pub fn escape(text: &[u8], out: &mut Vec<u8>) {
    // Most values need no escape. A scan of blocks of one size, with no early exit, is vectorised.
    let (blocks, rest) = text.as_chunks::<8>();
    let last = text.last_chunk::<8>().map_or_else(|| any_needs_escape(rest), |block| any_needs_escape(block));
    if !last && !blocks.iter().any(|block| any_needs_escape(block)) {
        out.extend_from_slice(text);
        return;
    }
    let mut start = 0;
    for (at, &byte) in text.iter().enumerate().filter(|&(_, &byte)| needs_escape(byte)) {
        let letter = if byte == b'\\' { byte } else { b"btnvfr"[usize::from(byte - 8)] };
        out.extend_from_slice(&text[start..at]);
        out.extend_from_slice(&[b'\\', letter]);
        start = at + 1;
    }
    out.extend_from_slice(&text[start..]);
}

#[inline(always)]
fn any_needs_escape(bytes: &[u8]) -> bool {
    bytes.iter().fold(false, |found, &byte| found | needs_escape(byte))
}

fn needs_escape(byte: u8) -> bool {
    (byte.wrapping_sub(8) < 6) | (byte == b'\\')
}

/// Each line of `COPY TO` output, without its newline. An empty line is a row.
pub fn rows(chunk: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = chunk;
    iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let end = memchr(b'\n', rest).unwrap_or(rest.len());
        let row = &rest[..end];
        rest = rest.get(end + 1..).unwrap_or_default();
        Some(row)
    })
}

/// The values of a row, `None` for NULL. An empty row has one empty field: the format does not tell it from a row
/// of no columns.
pub fn fields(row: &[u8]) -> impl Iterator<Item = Option<Cow<'_, [u8]>>> {
    let mut rest = Some(row);
    iter::from_fn(move || {
        let text = rest?;
        let (end, escaped) = field_end(text);
        rest = text.get(end + 1..);
        Some(match &text[..end] {
            field if !escaped => Some(Cow::Borrowed(field)),
            b"\\N" => None,
            field => Some(Cow::Owned(unescape(field))),
        })
    })
}

/// Where the first field ends, and whether it holds a backslash.
fn field_end(text: &[u8]) -> (usize, bool) {
    let mut from = 0;
    while let Some(found) = text.get(from..).and_then(|rest| memchr2(b'\t', b'\\', rest)) {
        if text[from + found] == b'\t' {
            return (from + found, from > 0);
        }
        from += found + 2;
    }
    (text.len(), from > 0)
}

fn unescape(mut field: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(field.len());
    while let Some(at) = memchr(b'\\', field) {
        out.extend_from_slice(&field[..at]);
        let escape = &field[at + 1..];
        let (byte, rest) = match escape {
            // The server, too, drops a backslash that ends the line.
            [] => return out,
            [b'0'..=b'7', ..] => number(escape, 8, 3),
            [b'x', digit, ..] if digit.is_ascii_hexdigit() => number(&escape[1..], 16, 2),
            [b'b', rest @ ..] => (8, rest),
            [b't', rest @ ..] => (b'\t', rest),
            [b'n', rest @ ..] => (b'\n', rest),
            [b'v', rest @ ..] => (11, rest),
            [b'f', rest @ ..] => (12, rest),
            [b'r', rest @ ..] => (b'\r', rest),
            [other, rest @ ..] => (*other, rest),
        };
        out.push(byte);
        field = rest;
    }
    out.extend_from_slice(field);
    out
}

/// The low byte of the number that starts `text`, and what follows it.
fn number(text: &[u8], radix: u32, max_digits: usize) -> (u8, &[u8]) {
    let digits = text.iter().take(max_digits).map_while(|&byte| char::from(byte).to_digit(radix));
    let (value, used) = digits.fold((0, 0), |(value, used), digit| (value * radix + digit, used + 1));
    (value as u8, &text[used..])
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn values(row: &[u8]) -> Vec<Option<Vec<u8>>> {
        fields(row).map(|field| field.map(Cow::into_owned)).collect()
    }

    fn awkward_bytes() -> impl Strategy<Value = Vec<u8>> {
        vec(prop_oneof![any::<u8>(), proptest::sample::select(&b"\\\t\n\rN.x07"[..])], 0..20)
    }

    #[test]
    fn null_differs_from_its_look_alikes() {
        assert_eq!(values(b"\\N\t\\\\N\t\t\\Nx"), [None, Some(b"\\N".into()), Some(vec![]), Some(b"Nx".into())]);
    }

    #[test]
    fn every_escape_is_read() {
        let expected = b"\x08\x0c\n\r\t\x0bA1\x01\xffA4\x0axgq\tz";
        assert_eq!(values(b"\\b\\f\\n\\r\\t\\v\\1011\\1\\777\\x414\\xa\\xg\\q\\\tz\\"), [Some(expected.into())]);
    }

    #[test]
    fn an_empty_line_is_a_row() {
        assert_eq!(rows(b"\na\n\n").collect::<Vec<_>>(), [&b""[..], b"a", b""]);
        assert_eq!(rows(b"").count(), 0);
    }

    #[test]
    fn plain_fields_are_borrowed() {
        assert!(matches!(fields(b"a\\n\tplain").nth(1), Some(Some(Cow::Borrowed(b"plain")))));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn tables_round_trip(table in vec(vec(proptest::option::of(awkward_bytes()), 1..5), 0..5)) {
            let mut chunk = Vec::new();
            for row in &table {
                for value in row {
                    match value {
                        Some(text) => escape(text, &mut chunk),
                        None => chunk.extend_from_slice(b"\\N"),
                    }
                    chunk.push(b'\t');
                }
                chunk.pop();
                chunk.push(b'\n');
            }
            prop_assert_eq!(rows(&chunk).map(values).collect::<Vec<_>>(), table);
        }

        #[test]
        fn any_bytes_are_a_row(row in awkward_bytes()) {
            prop_assert!(!values(&row).is_empty());
        }
    }
}
