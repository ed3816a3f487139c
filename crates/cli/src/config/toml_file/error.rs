//! Errors that point into a file.

use std::fmt::{self, Display};
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use super::{Source, mask};

/// Holds only the rendered, masked text, so that no way of printing it can reach a secret.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub(crate) struct ConfigError(String);

impl ConfigError {
    /// An error with no line to blame.
    pub(crate) fn new(message: impl Display) -> ConfigError {
        ConfigError(mask::mask_urls(&message.to_string()))
    }

    pub(crate) fn help(self, advice: impl Display) -> ConfigError {
        ConfigError(format!("{}\n  help: {advice}", self.0))
    }
}

/// A span of a file, or the file as a whole.
#[derive(Clone)]
pub(crate) struct Place {
    source: Arc<Source>,
    span: Option<Range<usize>>,
    secret: bool,
}

impl Place {
    pub(super) fn file(source: &Arc<Source>) -> Place {
        Place { source: Arc::clone(source), span: None, secret: false }
    }

    pub(super) fn at(&self, span: Range<usize>) -> Place {
        let text = &self.source.text;
        let span = text.floor_char_boundary(span.start)..text.ceil_char_boundary(span.end.max(span.start));
        Place { source: Arc::clone(&self.source), span: Some(span), secret: false }
    }

    /// Hides the span when it is quoted, even if nothing on its line says that it is a secret.
    pub(crate) fn conceal(&mut self) {
        self.secret = true;
    }

    pub(crate) fn is_secret(&self) -> bool {
        self.secret
    }

    pub(crate) fn path(&self) -> &str {
        &self.source.path
    }

    /// The number and masked text of the line where the span starts, for errors that are found once the file is gone.
    pub(crate) fn line(&self) -> (usize, String) {
        const MAX_SHOWN: usize = 200;
        let lines = self.source.lines.get_or_init(|| mask::lines(&self.source.text));
        let number = lines.partition_point(|(start, _)| *start <= self.span.as_ref().map_or(0, |span| span.start));
        let shown = if self.secret { mask::MASK } else { &lines[number - 1].1 };
        (number, shown.chars().take(MAX_SHOWN).collect())
    }

    pub(crate) fn error(&self, message: impl Display) -> ConfigError {
        let ConfigError(message) = ConfigError::new(message);
        let Source { path, text, .. } = &*self.source;
        let Some(span) = &self.span else { return ConfigError(format!("{message}\n --> {path}")) };
        let line = self.source.line_around(span.start);
        let number = text[..line.start].matches('\n').count() + 1;
        // Counted here and not by the renderer, which sees the line only after masking has moved its columns.
        let column = text[line.start..span.start].chars().count() + 1;

        let hidden = mask::ranges_in_line(text, &line, self.secret.then(|| span.clone()));
        let shown = mask::replace(&text[line.clone()], &hidden);
        let caret = shift(span.start - line.start..span.end.min(line.end) - line.start, &hidden);
        let (shown, caret) = shorten(&shown, caret);
        let snippet = Snippet::source(shown).line_start(number).annotation(AnnotationKind::Primary.span(caret));
        let report = [annotate_snippets::Group::with_level(Level::ERROR).element(snippet)];
        let quoted = Renderer::plain().render(&report);
        let indent = number.to_string().len();
        ConfigError(format!("{message}\n{:indent$}--> {path}:{number}:{column}\n{}", "", quoted.trim_end()))
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Place").field("path", &self.source.path).field("span", &self.span).finish()
    }
}

/// Where `span` lies once each of the `hidden` ranges has become a mask. An end inside one takes in the whole mask.
fn shift(span: Range<usize>, hidden: &[Range<usize>]) -> Range<usize> {
    let moved = |at: usize| {
        let earlier = hidden.iter().filter(|range| range.end <= at);
        earlier.fold(at, |at, range| at + mask::MASK.len() - range.len())
    };
    let around = |at: usize| hidden.iter().find(|range| range.start < at && at < range.end);
    moved(around(span.start).map_or(span.start, |range| range.start))
        ..moved(around(span.end).map_or(span.end, |range| range.end))
}

/// The renderer elides a long line by itself, but takes seconds over one that fills the file.
fn shorten(line: &str, caret: Range<usize>) -> (&str, Range<usize>) {
    const MARGIN: usize = 1000;
    let start = line.floor_char_boundary(caret.start.saturating_sub(MARGIN));
    let end = line.floor_char_boundary(caret.start + MARGIN);
    (&line[start..end], caret.start - start..caret.end.min(end) - start)
}
