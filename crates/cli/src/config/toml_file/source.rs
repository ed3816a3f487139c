//! From a file to its text: UTF-8, or UTF-16 with a byte order mark, which Windows PowerShell writes.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;

use encoding_rs::UTF_8;

const MAX_BYTES: u64 = 1 << 20;

/// Has no `Debug`, because the text may hold passwords.
pub(super) struct Source {
    pub(super) path: String,
    /// Its lines end in LF.
    pub(super) text: String,
    /// A mapping asks for the line of each of its values.
    pub(super) lines: OnceLock<Vec<(usize, String)>>,
}

impl Source {
    pub(super) fn new(path: &Path, text: &str) -> Source {
        // TOML allows a lone carriage return nowhere, so it can only be the end of a line.
        let text = text.replace(if text.contains('\n') { "\r\n" } else { "\r" }, "\n");
        Source { path: path.display().to_string(), text, lines: OnceLock::new() }
    }

    /// The line that holds byte `at`, without its line feed.
    pub(super) fn line_around(&self, at: usize) -> Range<usize> {
        let (before, after) = self.text.split_at(self.text.floor_char_boundary(at));
        before.rfind('\n').map_or(0, |at| at + 1)..before.len() + after.find('\n').unwrap_or(after.len())
    }
}

pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    as_text(&read_bounded(path)?)
}

pub(crate) fn as_text(bytes: &[u8]) -> io::Result<String> {
    match UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(io::Error::new(io::ErrorKind::InvalidData, "it is not UTF-8 text")),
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
