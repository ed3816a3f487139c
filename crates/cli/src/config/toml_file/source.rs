//! From a file's bytes to its text.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::{ConfigError, Place};

const MAX_BYTES: u64 = 1 << 20;

/// Has no `Debug`, because the text may hold passwords.
pub(crate) struct Source {
    pub(super) path: String,
    pub(super) text: String,
    /// A mapping asks for the line of each of its values.
    pub(super) lines: OnceLock<Vec<(usize, String)>>,
}

impl Source {
    pub(crate) fn decode(path: &Path, bytes: &[u8]) -> Result<Source, ConfigError> {
        let path = path.display().to_string();
        let (text, span) = match decode_text(bytes) {
            // UTF-16 without a byte order mark passes for UTF-8. No line is quoted: masking could not read it.
            Ok(text) | Err(text) if text.contains('\0') => (text, None),
            // TOML allows a lone carriage return nowhere, so it can only be the end of a line.
            Ok(text) => {
                let text = if text.contains('\n') { text } else { text.replace('\r', "\n") };
                return Ok(Source { path, text, lines: OnceLock::new() });
            }
            Err(text) => {
                let span = text.find(char::REPLACEMENT_CHARACTER).map(|at| at..at);
                (text, span)
            }
        };
        let file = Place::file(&Arc::new(Source { path, text, lines: OnceLock::new() }));
        let place = span.map_or_else(|| file.clone(), |span| file.at(span));
        Err(place.error("the file is not valid UTF-8 text").help("save it as UTF-8"))
    }
}

/// Counts what it reads, because a pipe or a device does not know its size.
pub(crate) fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, "the file is larger than 1 MiB"));
    }
    Ok(bytes)
}

/// Decodes UTF-8, or UTF-16 with a byte order mark, which Windows PowerShell writes. Lines come out ending in LF.
/// The error is the text with U+FFFD where it was broken.
pub(crate) fn decode_text(bytes: &[u8]) -> Result<String, String> {
    let decoded = match bytes {
        [0xFF, 0xFE, rest @ ..] => decode_utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => decode_utf16(rest, u16::from_be_bytes),
        _ => str::from_utf8(bytes).map(str::to_owned).map_err(|_| String::from_utf8_lossy(bytes).into_owned()),
    };
    let tidy = |text: String| text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    decoded.map(tidy).map_err(tidy)
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, odd_byte) = bytes.as_chunks::<2>();
    let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
    match String::from_utf16(&units) {
        Ok(text) if odd_byte.is_empty() => Ok(text),
        Ok(text) => Err(text + "\u{fffd}"),
        Err(_) => Err(String::from_utf16_lossy(&units)),
    }
}
