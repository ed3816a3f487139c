//! `${NAME}` and `${file:PATH}` in strings. What they bring in is never scanned again, nor put in an error.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::files::Files;
use super::toml_file::{self, quote};

pub(super) type Environment = fn(&str) -> Option<OsString>;

/// Has no `Debug`, because a literal may be a password.
#[derive(Clone)]
pub(super) enum Piece {
    Literal(String),
    Variable(String),
    File(PathBuf),
}

pub(super) fn split(mut text: &str) -> Result<Vec<Piece>, String> {
    const ESCAPE: &str = "for a literal ${, write $${";
    let (mut pieces, mut literal) = (Vec::new(), String::new());
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            literal.extend([before, "${"]);
            text = after;
            continue;
        }
        literal.push_str(before);
        pieces.push(Piece::Literal(std::mem::take(&mut literal)));
        let (reference, rest) = after.split_once('}').ok_or_else(|| format!("${{ has no closing }}; {ESCAPE}"))?;
        let piece = parse_reference(reference.trim());
        pieces.push(piece.ok_or_else(|| format!("expected ${{NAME}} or ${{file:PATH}}; {ESCAPE}"))?);
        text = rest;
    }
    pieces.push(Piece::Literal(literal + text));
    Ok(pieces)
}

fn parse_reference(reference: &str) -> Option<Piece> {
    if let Some(path) = reference.strip_prefix("file:").map(str::trim) {
        return (!path.is_empty() && !path.contains("${")).then(|| Piece::File(path.into()));
    }
    let is_name = reference.starts_with(|c: char| !c.is_ascii_digit())
        && reference.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_name.then(|| Piece::Variable(reference.to_owned()))
}

#[derive(Clone, Debug)]
pub(super) struct Resolver {
    folder: PathBuf,
    environment: Environment,
    files: Files,
    /// Takes in all that is read, if that is being traced.
    trace: Option<Arc<Mutex<DefaultHasher>>>,
}

impl Resolver {
    pub(super) fn new(folder: &Path, environment: Environment, files: Files) -> Resolver {
        Resolver { folder: folder.to_owned(), environment, files, trace: None }
    }

    pub(super) fn noting(&self, files: &Files) -> Resolver {
        Resolver { files: files.clone(), ..self.clone() }
    }

    /// A hash of the files that `work` reads.
    pub(super) fn trace(&self, work: impl FnOnce(&Resolver)) -> u64 {
        let trace = Arc::<Mutex<DefaultHasher>>::default();
        work(&Resolver { trace: Some(Arc::clone(&trace)), ..self.clone() });
        trace.lock().unwrap_or_else(PoisonError::into_inner).finish()
    }

    pub(super) fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let bytes = self.files.read(&self.folder.join(path));
        if let Some(trace) = &self.trace {
            bytes.as_ref().ok().hash(&mut *trace.lock().unwrap_or_else(PoisonError::into_inner));
        }
        bytes
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn expand(&self, pieces: &[Piece]) -> Result<String, String> {
        let expand = |piece: &Piece| match piece {
            Piece::Literal(text) => Ok(text.clone()),
            Piece::Variable(name) => self.variable(name),
            Piece::File(path) => self.file(path),
        };
        pieces.iter().map(expand).collect()
    }

    fn variable(&self, name: &str) -> Result<String, String> {
        let problem = |what| format!("the environment variable {} is {what}", quote(name));
        (self.environment)(name).ok_or_else(|| problem("not set"))?.into_string().map_err(|_| problem("not UTF-8"))
    }

    fn file(&self, path: &Path) -> Result<String, String> {
        let path = self.folder.join(path);
        let text = self
            .read(&path)
            .and_then(|bytes| toml_file::as_text(&bytes))
            .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        Ok(text.replace("\r\n", "\n").trim_end_matches('\n').to_owned())
    }
}
