//! From text to a tree that holds only the supported subset, and is shallow enough to walk recursively.

use std::thread;

use sqlparser::ast::{
    BinaryOperator, CastKind, CeilFloorKind, DataType, DateTimeField, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArguments, Ident, InTarget, ObjectNamePart, TrimWhereField, UnaryOperator, Value,
};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::cast::Target;
use super::interval::Interval;
use super::operators::{Comparison, Operator};
use super::{Arithmetic, Checked, ExpressionError, functions};

const SOURCE_FUNCTIONS: [&str; 2] = ["source_schema", "source_table"];

const MAX_LENGTH: usize = 16 * 1024;
const MAX_DEPTH: usize = 100;

/// sqlparser's frames are huge, and it drops a chain of operators recursively. Only touched pages cost memory.
const PARSER_STACK: usize = 128 << 20;

#[derive(Debug)]
pub(super) enum Ast {
    Null,
    Boolean(bool),
    Number(String),
    String(String),
    Interval(Interval),
    Column(String),
    Cast(Box<Ast>, Target),
    Not(Box<Ast>),
    Sign {
        negative: bool,
        operand: Box<Ast>,
    },
    /// `IS NULL`, `IS TRUE` or `IS FALSE`.
    Is(Box<Ast>, Option<bool>),
    /// OR if `any`, else AND.
    Junction {
        any: bool,
        operands: Vec<Ast>,
    },
    Binary(Operator, Box<Ast>, Box<Ast>),
    Like {
        fold_case: bool,
        operands: Vec<Ast>,
    },
    Between(Box<[Ast; 3]>),
    In(Box<Ast>, Vec<Ast>),
    Case {
        subject: Option<Box<Ast>>,
        branches: Vec<(Ast, Ast)>,
        otherwise: Box<Ast>,
    },
    Call(String, Vec<Ast>),
    /// A place in [`SOURCE_FUNCTIONS`].
    Source(usize),
    Hmac {
        message: Box<Ast>,
        secret: String,
    },
}

pub(super) struct Parsed {
    pub(super) tree: Ast,
    pub(super) columns: Vec<String>,
    pub(super) secrets: Vec<String>,
    pub(super) names_source: bool,
}

pub(super) fn parse(text: &str) -> Checked<Parsed> {
    if text.len() > MAX_LENGTH {
        return Err(ExpressionError::new(format!("an expression may be at most {MAX_LENGTH} bytes long")));
    }
    thread::scope(|scope| {
        let parser = thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(scope, || parse_here(text));
        let parser = parser.map_err(|error| ExpressionError::new(format!("cannot start the parser: {error}")))?;
        parser.join().unwrap_or_else(|_| Err(ExpressionError::new("the expression could not be parsed")))
    })
}

fn parse_here(text: &str) -> Checked<Parsed> {
    let parser = Parser::new(&PostgreSqlDialect {}).with_recursion_limit(2 * MAX_DEPTH);
    let mut parser = parser.try_with_sql(text).map_err(syntax_error)?;
    let expr = parser.parse_expr().map_err(syntax_error)?;
    let next = parser.peek_token().token;
    if next != Token::EOF {
        return Err(ExpressionError::new(format!("syntax error: unexpected `{next}` after the expression")));
    }
    let mut reader = Reader::default();
    let tree = reader.read(&expr)?;
    Ok(Parsed { tree, columns: reader.columns, secrets: reader.secrets, names_source: reader.names_source })
}

#[derive(Default)]
struct Reader {
    depth: usize,
    columns: Vec<String>,
    secrets: Vec<String>,
    names_source: bool,
}

impl Reader {
    fn read(&mut self, expr: &Expr) -> Checked<Ast> {
        if self.depth == MAX_DEPTH {
            return Err(too_deep());
        }
        self.depth += 1;
        let tree = self.translate(expr);
        self.depth -= 1;
        tree
    }

    fn boxed(&mut self, expr: &Expr) -> Checked<Box<Ast>> {
        self.read(expr).map(Box::new)
    }

    fn all<'a>(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) -> Checked<Vec<Ast>> {
        exprs.into_iter().map(|expr| self.read(expr)).collect()
    }

    fn translate(&mut self, expr: &Expr) -> Checked<Ast> {
        Ok(match expr {
            Expr::Nested(inner) => self.read(inner)?,
            Expr::Value(value) => literal(&value.value)?,
            Expr::Identifier(name) => Ast::Column(remember(&mut self.columns, fold(name))),
            Expr::TypedString(typed) => cast(literal(&typed.value.value)?, &typed.data_type)?,
            Expr::Cast { kind: CastKind::Cast | CastKind::DoubleColon, expr, data_type, format: None } => {
                cast(self.read(expr)?, data_type)?
            }
            Expr::Interval(interval) if interval.leading_field.is_none() => match self.read(&interval.value)? {
                Ast::String(text) => Ast::Interval(Interval::parse(&text)?),
                _ => return Err(unsupported(expr)),
            },
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => Ast::Not(self.boxed(expr)?),
            Expr::UnaryOp { op: UnaryOperator::Plus, expr } => {
                Ast::Sign { negative: false, operand: self.boxed(expr)? }
            }
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match self.read(expr)? {
                // The sign is part of the literal, which makes -2147483648 an integer.
                Ast::Number(text) => Ast::Number(text.strip_prefix('-').map_or(format!("-{text}"), str::to_owned)),
                operand => Ast::Sign { negative: true, operand: Box::new(operand) },
            },
            Expr::IsNull(operand) => Ast::Is(self.boxed(operand)?, None),
            Expr::IsTrue(operand) => Ast::Is(self.boxed(operand)?, Some(true)),
            Expr::IsFalse(operand) => Ast::Is(self.boxed(operand)?, Some(false)),
            Expr::IsNotNull(operand) => not(true, Ast::Is(self.boxed(operand)?, None)),
            Expr::IsNotTrue(operand) => not(true, Ast::Is(self.boxed(operand)?, Some(true))),
            Expr::IsNotFalse(operand) => not(true, Ast::Is(self.boxed(operand)?, Some(false))),
            Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => {
                let distinct = Ast::Binary(Operator::Distinct, self.boxed(left)?, self.boxed(right)?);
                not(matches!(expr, Expr::IsNotDistinctFrom(..)), distinct)
            }
            Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => self.junction(expr, op)?,
            Expr::BinaryOp { left, op, right } => Ast::Binary(operator(op)?, self.boxed(left)?, self.boxed(right)?),
            Expr::Between { expr, negated, low, high } => {
                not(*negated, Ast::Between(Box::new([self.read(expr)?, self.read(low)?, self.read(high)?])))
            }
            Expr::In { expr, target: InTarget::List(list), negated, global: false } => {
                not(*negated, Ast::In(self.boxed(expr)?, self.all(list)?))
            }
            Expr::Like { negated, any: false, expr: subject, pattern, escape_char }
            | Expr::ILike { negated, any: false, expr: subject, pattern, escape_char } => {
                let operands = self.all([&**subject, pattern].into_iter().chain(escape_char.as_deref()))?;
                not(*negated, Ast::Like { fold_case: matches!(expr, Expr::ILike { .. }), operands })
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                let subject = operand.as_deref().map(|operand| self.boxed(operand)).transpose()?;
                let branches =
                    conditions.iter().map(|when| Ok((self.read(&when.condition)?, self.read(&when.result)?)));
                let branches = branches.collect::<Checked<_>>()?;
                let otherwise = else_result.as_deref().map_or(Ok(Ast::Null), |result| self.read(result))?;
                Ast::Case { subject, branches, otherwise: Box::new(otherwise) }
            }
            Expr::Function(function) => self.function(function)?,
            _ => self.keyword_function(expr)?,
        })
    }

    /// Flattens a chain, so that a long list of conditions does not count as nesting.
    fn junction(&mut self, mut chain: &Expr, joint: &BinaryOperator) -> Checked<Ast> {
        let mut operands = Vec::new();
        while let Expr::BinaryOp { left, op, right } = chain
            && op == joint
        {
            operands.push(&**right);
            chain = left;
        }
        operands.push(chain);
        Ok(Ast::Junction { any: *joint == BinaryOperator::Or, operands: self.all(operands.into_iter().rev())? })
    }

    /// The functions that have a syntax of their own.
    fn keyword_function(&mut self, expr: &Expr) -> Checked<Ast> {
        let (name, arguments) = match expr {
            Expr::Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                ("ceil", vec![self.read(expr)?])
            }
            Expr::Floor { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                ("floor", vec![self.read(expr)?])
            }
            Expr::Extract { field, expr, .. } => {
                ("extract", vec![Ast::String(field.to_string().replace('\'', "")), self.read(expr)?])
            }
            Expr::Position { expr, r#in } => ("strpos", vec![self.read(r#in)?, self.read(expr)?]),
            Expr::Substring { expr, substring_from, substring_for, shorthand, .. } => {
                let mut arguments = self.all([&**expr].into_iter().chain(substring_from.as_deref()))?;
                if let Some(count) = substring_for {
                    arguments.extend(substring_from.is_none().then(|| Ast::Number("1".into())));
                    arguments.push(self.read(count)?);
                }
                (if *shorthand { "substr" } else { "substring" }, arguments)
            }
            Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    Some(TrimWhereField::Both) | None => "btrim",
                };
                let characters = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                (name, self.all([&**expr].into_iter().chain(characters))?)
            }
            _ => return Err(unsupported(expr)),
        };
        functions::check_call(name, arguments.len())?;
        Ok(Ast::Call(name.to_owned(), arguments))
    }

    fn function(&mut self, function: &Function) -> Checked<Ast> {
        let (name, arguments) = plain_call(function)?;
        if let Some(part) = SOURCE_FUNCTIONS.iter().position(|it| *it == name) {
            self.names_source = true;
            let refusal = || ExpressionError::new(format!("{name}() takes no arguments"));
            return arguments.is_empty().then_some(Ast::Source(part)).ok_or_else(refusal);
        }
        functions::check_call(&name, arguments.len())?;
        let ("hmac_sha256", [message, key]) = (name.as_str(), arguments.as_slice()) else {
            return Ok(Ast::Call(name, self.all(arguments)?));
        };
        let secret = secret_name(key).ok_or_else(|| {
            ExpressionError::new("the key of hmac_sha256 must be secret('NAME'), with a literal name")
        })?;
        Ok(Ast::Hmac { message: self.boxed(message)?, secret: remember(&mut self.secrets, secret) })
    }
}

fn plain_call(function: &Function) -> Checked<(String, Vec<&Expr>)> {
    let refusal = || ExpressionError::new(format!("this form of call to {} is not supported", function.name));
    let [ObjectNamePart::Identifier(name)] = function.name.0.as_slice() else { return Err(refusal()) };
    let decorated = function.over.is_some()
        || function.filter.is_some()
        || function.null_treatment.is_some()
        || !function.within_group.is_empty()
        || !matches!(function.parameters, FunctionArguments::None);
    let arguments = match &function.args {
        _ if decorated => return Err(refusal()),
        FunctionArguments::None => &[][..],
        FunctionArguments::List(list) if list.duplicate_treatment.is_none() && list.clauses.is_empty() => &list.args,
        _ => return Err(refusal()),
    };
    let arguments = arguments.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
        _ => Err(refusal()),
    });
    Ok((fold(name), arguments.collect::<Checked<_>>()?))
}

fn secret_name(key: &Expr) -> Option<String> {
    let Expr::Function(function) = key else { return None };
    let (name, arguments) = plain_call(function).ok()?;
    let ("secret", [Expr::Value(value)]) = (name.as_str(), arguments.as_slice()) else { return None };
    if let Ok(Ast::String(name)) = literal(&value.value) { Some(name) } else { None }
}

fn literal(value: &Value) -> Checked<Ast> {
    let text = match value {
        Value::Null => return Ok(Ast::Null),
        Value::Boolean(value) => return Ok(Ast::Boolean(*value)),
        Value::Number(text, false) => return Ok(Ast::Number(text.replace('_', ""))),
        Value::SingleQuotedString(text) | Value::EscapedStringLiteral(text) | Value::UnicodeStringLiteral(text) => text,
        Value::DollarQuotedString(quoted) => &quoted.value,
        _ => return Err(ExpressionError::new(format!("the literal {value} is not supported"))),
    };
    if text.contains('\0') {
        return Err(ExpressionError::new("text cannot hold a zero byte"));
    }
    Ok(Ast::String(text.clone()))
}

fn cast(operand: Ast, data_type: &DataType) -> Checked<Ast> {
    match (operand, data_type.to_string().to_ascii_lowercase().as_str()) {
        (Ast::String(text), "interval") => Interval::parse(&text).map(Ast::Interval),
        (operand, name) => Ok(Ast::Cast(Box::new(operand), Target::named(name)?)),
    }
}

fn operator(op: &BinaryOperator) -> Checked<Operator> {
    Ok(match op {
        BinaryOperator::Plus => Operator::Arithmetic(Arithmetic::Add),
        BinaryOperator::Minus => Operator::Arithmetic(Arithmetic::Subtract),
        BinaryOperator::Multiply => Operator::Arithmetic(Arithmetic::Multiply),
        BinaryOperator::Divide => Operator::Arithmetic(Arithmetic::Divide),
        BinaryOperator::Modulo => Operator::Arithmetic(Arithmetic::Remainder),
        BinaryOperator::Eq => Operator::Compare(Comparison::Equal),
        BinaryOperator::NotEq => Operator::Compare(Comparison::Unequal),
        BinaryOperator::Lt => Operator::Compare(Comparison::Less),
        BinaryOperator::LtEq => Operator::Compare(Comparison::AtMost),
        BinaryOperator::Gt => Operator::Compare(Comparison::Greater),
        BinaryOperator::GtEq => Operator::Compare(Comparison::AtLeast),
        BinaryOperator::StringConcat => Operator::Concatenate,
        BinaryOperator::PGRegexMatch => Operator::Match { fold_case: false, negated: false },
        BinaryOperator::PGRegexIMatch => Operator::Match { fold_case: true, negated: false },
        BinaryOperator::PGRegexNotMatch => Operator::Match { fold_case: false, negated: true },
        BinaryOperator::PGRegexNotIMatch => Operator::Match { fold_case: true, negated: true },
        BinaryOperator::Arrow => Operator::Json { path: false, as_text: false },
        BinaryOperator::LongArrow => Operator::Json { path: false, as_text: true },
        BinaryOperator::HashArrow => Operator::Json { path: true, as_text: false },
        BinaryOperator::HashLongArrow => Operator::Json { path: true, as_text: true },
        _ => return Err(ExpressionError::new(format!("the operator {op} is not supported"))),
    })
}

fn not(negated: bool, tree: Ast) -> Ast {
    if negated { Ast::Not(Box::new(tree)) } else { tree }
}

fn fold(name: &Ident) -> String {
    let kept = &name.value[..name.value.floor_char_boundary(63)];
    if name.quote_style.is_some() { kept.to_owned() } else { kept.to_ascii_lowercase() }
}

fn remember(names: &mut Vec<String>, name: String) -> String {
    if !names.contains(&name) {
        names.push(name.clone());
    }
    name
}

fn unsupported(expr: &Expr) -> ExpressionError {
    let error = ExpressionError::new(format!("`{:.60}` is not supported in a mapping", expr.to_string()));
    error.help(match expr {
        Expr::CompoundIdentifier(_) => "name the column alone, without its table",
        Expr::Subquery(_) | Expr::Exists { .. } | Expr::In { .. } => "an expression sees one row, and no tables",
        Expr::Interval(_) => "put the unit inside the quotes, as in interval '1 day'",
        _ => "docs/expressions.md lists what is",
    })
}

fn too_deep() -> ExpressionError {
    ExpressionError::new(format!("an expression may nest at most {MAX_DEPTH} levels deep"))
        .help("each operator of a chain other than AND or OR is a level; concat() and IN take long lists")
}

fn syntax_error(error: ParserError) -> ExpressionError {
    match error {
        ParserError::RecursionLimitExceeded => too_deep(),
        ParserError::TokenizerError(message) | ParserError::ParserError(message) => {
            ExpressionError::new(format!("syntax error: {message}"))
        }
    }
}
