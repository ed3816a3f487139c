//! Resolves names, and gives each construct of the tree its type.

use walrace_event::{Column, UserType};

use super::cast::unify;
use super::datum::Datum;
use super::node::Node;
use super::numeric::Numeric;
use super::operators::{self, Comparison, Operator};
use super::sql_type::Type;
use super::syntax::Ast;
use super::typed::Typed;
use super::{Arithmetic, Checked, ExpressionError, Secrets, arithmetic, float, functions, like, masking};

pub(super) struct Scope<'a> {
    pub(super) columns: &'a [&'a Column],
    pub(super) types: &'a [UserType],
    pub(super) secrets: &'a Secrets,
    pub(super) source: &'a [String; 2],
}

impl Scope<'_> {
    pub(super) fn place(&self, name: &str) -> Checked<usize> {
        self.columns.iter().position(|column| column.name == name).ok_or_else(|| {
            ExpressionError::new(format!("there is no column \"{name}\""))
                .suggesting(name, self.columns.iter().map(|column| column.name.as_str()))
        })
    }

    pub(super) fn check(&self, tree: &Ast) -> Checked<Typed> {
        match tree {
            Ast::Null => Ok(Typed::constant(Type::Unknown, Datum::Null)),
            Ast::Boolean(value) => Ok(Typed::constant(Type::Boolean, *value)),
            Ast::String(text) => Ok(Typed::constant(Type::Unknown, text.as_str())),
            Ast::Number(text) => number(text),
            Ast::Interval(_) => {
                Err(ExpressionError::new("an interval can only be added to or subtracted from a date or timestamp"))
            }
            Ast::Column(name) => self.column(name),
            Ast::Cast(operand, target) => target.cast(self.check(operand)?),
            Ast::Not(operand) => self.not(operand),
            Ast::Sign { negative, operand } => arithmetic::sign(*negative, self.check(operand)?),
            Ast::Is(operand, expected) => self.is(operand, *expected),
            Ast::Junction { any, operands } => junction(*any, self.all(operands)?),
            Ast::Binary(operator, left, right) => self.binary(*operator, left, right),
            Ast::Like { fold_case, operands } => like::check(*fold_case, &self.all(operands)?),
            Ast::Between(operands) => self.between(operands),
            Ast::In(subject, list) => is_in(&self.check(subject)?, self.all(list)?),
            Ast::Case { subject, branches, otherwise } => self.case(subject.as_deref(), branches, otherwise),
            Ast::Call(name, arguments) => functions::call(name, self.all(arguments)?),
            Ast::Source(part) => Ok(Typed::constant(Type::Text, self.source[*part].clone())),
            Ast::Hmac { message, secret } => masking::hmac(self.check(message)?, secret, self.secrets),
        }
    }

    fn all(&self, trees: &[Ast]) -> Checked<Vec<Typed>> {
        trees.iter().map(|tree| self.check(tree)).collect()
    }

    fn column(&self, name: &str) -> Checked<Typed> {
        let place = self.place(name)?;
        let declared = &self.columns[place].base_type;
        let ty = Type::of_column(declared, self.types);
        let mut column = Typed::leaf(ty.clone(), Node::Column(place, ty.encoding()));
        if let Type::Label(_, Some(labels)) = ty.clone() {
            // A row can bring a label's new name before the table's definition does, and would pass a filter on the old.
            column = Typed::strict(ty, vec![column], move |v| match labels.iter().any(|label| label == v[0].text()) {
                true => Ok(v[0].text().to_owned().into()),
                false => Err(super::EvaluationError("a row has an enum label that was renamed or is not known yet")),
            })?;
        } else if ty == Type::Real {
            column = Typed::strict(ty, vec![column], |v| Ok(float::real_from_log(v[0].float()).into()))?;
        }
        Ok(column.declared_as(Some(declared.clone())))
    }

    fn not(&self, operand: &Ast) -> Checked<Typed> {
        let operand = self.check(operand)?.coerced(&Type::Boolean)?;
        Typed::strict(Type::Boolean, vec![operand], |v| Ok((v[0].truth() == Some(false)).into()))
    }

    fn is(&self, operand: &Ast, expected: Option<bool>) -> Checked<Typed> {
        let operand = self.check(operand)?;
        if expected.is_none() {
            return Typed::total(Type::Boolean, vec![operand], |v| Ok(v[0].is_null().into()));
        }
        Typed::total(Type::Boolean, vec![operand.coerced(&Type::Boolean)?], move |v| {
            Ok((v[0].truth() == expected).into())
        })
    }

    fn binary(&self, operator: Operator, left: &Ast, right: &Ast) -> Checked<Typed> {
        match (operator, left, right) {
            (Operator::Arithmetic(Arithmetic::Add), time, Ast::Interval(interval))
            | (Operator::Arithmetic(Arithmetic::Add), Ast::Interval(interval), time) => {
                interval.added_to(self.check(time)?)
            }
            (Operator::Arithmetic(Arithmetic::Subtract), time, Ast::Interval(interval)) => {
                interval.negated().added_to(self.check(time)?)
            }
            _ => operator.check(self.check(left)?, self.check(right)?),
        }
    }

    fn between(&self, [subject, low, high]: &[Ast; 3]) -> Checked<Typed> {
        let subject = self.check(subject)?;
        let above = operators::compare(Comparison::AtLeast, subject.clone(), self.check(low)?)?;
        junction(false, vec![above, operators::compare(Comparison::AtMost, subject, self.check(high)?)?])
    }

    fn case(&self, subject: Option<&Ast>, branches: &[(Ast, Ast)], otherwise: &Ast) -> Checked<Typed> {
        let subject = subject.map(|subject| self.check(subject)?.unknown_as_text()).transpose()?;
        // PostgreSQL lets ELSE speak first when it picks the type.
        let results = [otherwise].into_iter().chain(branches.iter().map(|(_, result)| result));
        let mut results = results.map(|result| self.check(result)).collect::<Checked<Vec<_>>>()?;
        let (ty, declared) = unify("CASE", &mut results)?;
        let mut parts = Vec::new();
        for ((condition, _), result) in branches.iter().zip(results.split_off(1)) {
            let condition = match &subject {
                Some(subject) => operators::compare(Comparison::Equal, subject.clone(), self.check(condition)?)?,
                None => self.check(condition)?.coerced(&Type::Boolean)?,
            };
            parts.extend([condition, result]);
        }
        parts.extend(results);
        Ok(Typed::build(ty, parts, Node::Case)?.declared_as(declared))
    }
}

fn number(text: &str) -> Checked<Typed> {
    Ok(match text.parse::<i64>() {
        Ok(value) if i32::try_from(value).is_ok() => Typed::constant(Type::Integer, value),
        Ok(value) => Typed::constant(Type::Bigint, value),
        Err(_) => Typed::constant(Type::Numeric, Numeric::parse(text)?),
    })
}

fn junction(any: bool, operands: Vec<Typed>) -> Checked<Typed> {
    let operands = operands.into_iter().map(|operand| operand.coerced(&Type::Boolean)).collect::<Checked<_>>()?;
    Typed::build(Type::Boolean, operands, |operands| Node::Junction { any, operands })
}

fn is_in(subject: &Typed, list: Vec<Typed>) -> Checked<Typed> {
    // PostgreSQL gives two or more constants a type in common with the subject, and tries them first.
    let (mut constants, others): (Vec<_>, Vec<_>) = list.into_iter().partition(|item| item.value().is_some());
    if constants.len() > 1 {
        constants.insert(0, subject.clone());
        unify("IN", &mut constants)?;
        constants.remove(0);
    }
    let tests =
        constants.into_iter().chain(others).map(|item| operators::compare(Comparison::Equal, subject.clone(), item));
    junction(true, tests.collect::<Checked<_>>()?)
}
