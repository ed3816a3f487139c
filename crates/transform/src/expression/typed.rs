//! A node with its type. Building one folds it if its operands are constants.

use std::sync::Arc;

use super::datum::Datum;
use super::node::{Node, Outcome};
use super::sql_type::Type;
use super::{Checked, ExpressionError};

/// BETWEEN, IN and CASE evaluate their subject more than once, so nesting them multiplies the work.
const MAX_STEPS: usize = 100_000;

/// A larger constant is computed for each row instead, so that a short expression cannot pin much memory.
const MAX_FOLDED: usize = 64 * 1024;

#[derive(Clone)]
pub(super) struct Typed {
    pub(super) node: Arc<Node>,
    pub(super) ty: Type,
    /// The type's name with its modifier, while the value is known to fit that.
    pub(super) declared: Option<String>,
    steps: usize,
}

impl Typed {
    pub(super) fn leaf(ty: Type, node: Node) -> Self {
        Self { node: Arc::new(node), ty, declared: None, steps: 1 }
    }

    pub(super) fn constant(ty: Type, value: impl Into<Datum<'static>>) -> Self {
        Self::leaf(ty, Node::Constant(value.into()))
    }

    pub(super) fn build(ty: Type, operands: Vec<Self>, node: impl FnOnce(Vec<Arc<Node>>) -> Node) -> Checked<Self> {
        let steps = 1 + operands.iter().map(|operand| operand.steps).sum::<usize>();
        if steps > MAX_STEPS {
            return Err(ExpressionError::new(format!("an expression may take at most {MAX_STEPS} steps a row")));
        }
        let foldable = operands.iter().all(|operand| operand.value().is_some());
        let node = node(operands.into_iter().map(|operand| operand.node).collect());
        if foldable {
            match node.evaluate(&[])? {
                Datum::Text(text) if text.len() > MAX_FOLDED => {}
                value => return Ok(Self::constant(ty, value.into_owned())),
            }
        }
        Ok(Self { steps, ..Self::leaf(ty, node) })
    }

    /// A function that gives NULL if any operand is NULL.
    pub(super) fn strict(
        ty: Type,
        operands: Vec<Self>,
        function: impl Fn(&[Datum<'_>]) -> Outcome + Send + Sync + 'static,
    ) -> Checked<Self> {
        Self::build(ty, operands, |operands| Node::Call { function: Box::new(function), strict: true, operands })
    }

    /// A function that is also called with NULLs.
    pub(super) fn total(
        ty: Type,
        operands: Vec<Self>,
        function: impl Fn(&[Datum<'_>]) -> Outcome + Send + Sync + 'static,
    ) -> Checked<Self> {
        Self::build(ty, operands, |operands| Node::Call { function: Box::new(function), strict: false, operands })
    }

    pub(super) fn value(&self) -> Option<&Datum<'static>> {
        if let Node::Constant(value) = &*self.node { Some(value) } else { None }
    }

    /// The text of an operand that is prepared on load, such as a regular expression.
    pub(super) fn constant_text(&self, role: &str) -> Checked<&str> {
        match self.value() {
            Some(Datum::Text(text)) if self.ty.is_string() => Ok(text),
            _ => Err(ExpressionError::new(format!("{role} must be constant text"))),
        }
    }

    /// The same value under a type with the same representation.
    pub(super) fn relabelled(self, ty: &Type) -> Self {
        Self { ty: ty.clone(), declared: None, ..self }
    }

    pub(super) fn declared_as(mut self, declared: Option<String>) -> Self {
        self.declared = declared;
        self
    }

    pub(super) fn type_name(&self) -> String {
        self.declared.clone().unwrap_or_else(|| self.ty.to_string())
    }
}
