//! Custom statements, cut at their parameters so that each engine can put in its own placeholders.

use crate::action::Operation;
use crate::lexer::{self, Kind, Token};
use crate::suggest::suggest;
use crate::{Action, MappingError, Origin, Written};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Handlers {
    pub insert: Handler,
    pub update: Handler,
    pub delete: Handler,
    pub truncate: Handler,
}

impl Handlers {
    /// In the order of the fields.
    pub fn all(&self) -> [&Handler; 4] {
        [&self.insert, &self.update, &self.delete, &self.truncate]
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Handler {
    #[default]
    Default,
    Skip,
    Statements(Vec<Statement>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    pub parts: Vec<Part>,
    /// `file:line`.
    pub origin: String,
}

/// Columns are named by their place in a mapped row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    Sql(String),
    New(usize),
    Old(usize),
    Op,
    Lsn,
    CommitTime,
    Changed,
}

const META: [(&str, Part); 4] =
    [("op", Part::Op), ("lsn", Part::Lsn), ("commit_time", Part::CommitTime), ("changed", Part::Changed)];

impl Handler {
    pub(crate) fn bind(action: &Action, operation: Operation, columns: &[&str]) -> Result<Self, MappingError> {
        Ok(match action {
            Action::Default => Self::Default,
            Action::Skip => Self::Skip,
            Action::Statements(statements) => {
                let bind = |written| Template::parse(written, operation)?.bind(columns);
                Self::Statements(statements.iter().map(bind).collect::<Result<_, _>>()?)
            }
        })
    }
}

/// A statement whose columns are still names.
pub(crate) struct Template<'a> {
    pieces: Vec<Piece<'a>>,
    origin: &'a Origin,
}

enum Piece<'a> {
    Ready(Part),
    Column { name: Token<'a>, old: bool },
}

impl<'a> Template<'a> {
    pub(crate) fn parse(written: &'a Written, operation: Operation) -> Result<Self, MappingError> {
        let origin = &written.origin;
        let tokens = one_statement(written)?;
        let (mut pieces, mut at, mut brackets) = (Vec::new(), 0, 0_usize);
        while let Some(token) = tokens.get(at) {
            // In `list[low:high]` the colon makes a slice.
            let slices = brackets > 0 && matches!(tokens[at - 1].kind, Kind::Word | Kind::Name);
            match (token.text, &tokens[at + 1..]) {
                (":", [name, rest @ ..]) if name.name().is_some() && !slices => {
                    let (piece, length) = parameter(*name, rest, operation, origin)?;
                    pieces.push(piece);
                    at += length;
                    continue;
                }
                ("$", [number, ..]) if number.text.starts_with(|c: char| c.is_ascii_digit()) => {
                    return Err(origin.error("parameters have names, not numbers").help("write :column"));
                }
                ("[", _) => brackets += 1,
                ("]", _) => brackets = brackets.saturating_sub(1),
                _ => {}
            }
            match pieces.last_mut() {
                Some(Piece::Ready(Part::Sql(sql))) => sql.push_str(token.text),
                _ => pieces.push(Piece::Ready(Part::Sql(token.text.to_owned()))),
            }
            at += 1;
        }
        Ok(Self { pieces, origin })
    }

    fn bind(self, columns: &[&str]) -> Result<Statement, MappingError> {
        let part = |piece| match piece {
            Piece::Ready(part) => Ok(part),
            Piece::Column { name, old } => {
                place(name, columns, self.origin).map(if old { Part::Old } else { Part::New })
            }
        };
        let parts = self.pieces.into_iter().map(part).collect::<Result<_, _>>()?;
        Ok(Statement { parts, origin: self.origin.to_string() })
    }
}

/// The statement's tokens, without the blanks round it or its closing semicolon.
fn one_statement(written: &Written) -> Result<Vec<Token<'_>>, MappingError> {
    let origin = &written.origin;
    let mut tokens: Vec<_> = lexer::tokens(&written.value).skip_while(|token| token.kind == Kind::Blank).collect();
    while tokens.pop_if(|token| token.kind == Kind::Blank || token.text == ";").is_some() {}
    if tokens.iter().any(|token| token.kind == Kind::Unclosed) {
        let error = origin.error("a quote or comment in this statement is not closed");
        return Err(error.help("inside a string, write a quote twice: 'it''s'"));
    }
    if tokens.iter().any(|token| token.text == ";") {
        return Err(origin.error("this string holds more than one statement").help("write a list: [\"...\", \"...\"]"));
    }
    let code: Vec<_> = tokens.iter().filter(|token| token.kind != Kind::Blank).take(2).collect();
    let ends_transaction = match code.as_slice() {
        [first, ..] if ["commit", "rollback", "begin", "end", "abort", "xa"].iter().any(|word| first.is(word)) => true,
        [first, second] => (first.is("start") || first.is("prepare")) && second.is("transaction"),
        _ => return Err(origin.error("this is not a statement").help("to do nothing, write \"skip\" on its own")),
    };
    if ends_transaction {
        let error = origin.error("a statement must not begin or end a transaction");
        return Err(error.help("remove it: statements commit together with the subscription's position"));
    }
    Ok(tokens)
}

/// Reads what follows a colon. Also returns the number of tokens taken, with the colon.
fn parameter<'a>(
    first: Token<'a>,
    rest: &[Token<'a>],
    operation: Operation,
    origin: &Origin,
) -> Result<(Piece<'a>, usize), MappingError> {
    let (name, old, length) = match rest {
        [dot, name, ..] if dot.text == "." && first.is("meta") => {
            let Some((_, part)) = META.iter().find(|(word, _)| name.is(word)) else {
                let error = origin.error(format!("there is no parameter :meta.{}", name.text));
                return Err(error.help(suggest(name.text, META.map(|(word, _)| word))));
            };
            return Ok((Piece::Ready(part.clone()), 4));
        }
        [dot, name, ..] if dot.text == "." && first.is("old") && name.name().is_some() => (*name, true, 4),
        [dot, ..] if dot.text == "." => {
            let error = origin.error(format!("the parameter that starts with :{}. is not valid", first.text));
            return Err(error.help("write :column, :old.column or :meta.op"));
        }
        _ => (first, false, 2),
    };
    match operation {
        Operation::Truncate => Err(origin
            .error(format!("a truncate has no row to take {} from", name.text))
            .help("it has :meta.op, :meta.lsn and :meta.commit_time")),
        Operation::Insert if old => Err(origin.error("an insert has no old row").help(format!("write :{}", name.text))),
        // A delete has only an old row.
        _ => Ok((Piece::Column { name, old: old || operation == Operation::Delete }, length)),
    }
}

fn place(token: Token<'_>, columns: &[&str], origin: &Origin) -> Result<usize, MappingError> {
    let name = token.name().unwrap_or_default();
    let find = |name: &str| columns.iter().position(|column| *column == name);
    let folded = if token.kind == Kind::Word { find(&name.to_ascii_lowercase()) } else { None };
    folded.or_else(|| find(&name)).ok_or_else(|| {
        origin.error(format!("the mapped row has no column {name:?}")).help(suggest(&name, columns.iter().copied()))
    })
}
