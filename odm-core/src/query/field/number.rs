use super::Field;
use crate::{
    Error,
    query::{
        Condition, Filter, Operand, Update,
        condition::Test,
        kind::{Always, Integer, Numeric, Readable, Writable},
        update::Operation,
    },
};

impl<M, T, K, O, A> Field<M, T, K, O, A> {
    /// Adds `by`. `None` counts as zero; leaving the type's range is an error.
    pub fn inc(&self, by: impl Operand<T, Always>) -> Update<M>
    where
        K: Numeric,
        A: Writable,
    {
        self.update(self.operand(by).map(Operation::Inc))
    }

    /// Subtracts `by`, which an unsigned type cannot do with [`inc`](Self::inc).
    pub fn dec(&self, by: impl Operand<T, Always>) -> Update<M>
    where
        K: Numeric,
        A: Writable,
    {
        use crate::schema::Shape;
        let signed = match self.path.shape().required() {
            Shape::Integer { wide, .. } => Shape::Integer { min: i64::MIN, max: i64::MAX, wide },
            other => other,
        };
        let negate = |by| crate::query::arithmetic::mul(signed, &by, &(-1).into());
        let overflow = || Error::Overflow { path: self.path.to_string() };
        self.update(self.operand(by).and_then(|by| negate(by).ok_or_else(overflow)).map(Operation::Inc))
    }

    /// Multiplies by `by`. `None` stays `None`; leaving the type's range is an error.
    pub fn mul(&self, by: impl Operand<T, Always>) -> Update<M>
    where
        K: Numeric,
        A: Writable,
    {
        self.update(self.operand(by).map(Operation::Mul))
    }
}

impl<M, T, O, A> Field<M, T, Integer, O, A> {
    /// `value % divisor == remainder`, where the remainder has the sign of the value, as in Rust.
    pub fn modulo(&self, divisor: i64, remainder: i64) -> Filter<M>
    where
        A: Readable,
    {
        self.filter(|path| match divisor {
            0 => Err(Error::Usage(format!("the divisor of a filter on `{path}` is zero"))),
            _ => Ok(Condition::test(path, Test::Remainder { divisor, remainder })),
        })
    }
}
