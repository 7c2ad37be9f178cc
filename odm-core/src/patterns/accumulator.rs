//! Sums that lose nothing, so that taking a value out undoes putting it in.

use crate::{
    bson::{Bson, doc},
    codec::decimal::Parts,
    schema::order::Number,
};

/// The exact sum of some doubles, as doubles whose bits do not overlap, smallest first (Shewchuk, 1997).
#[derive(Clone, Default)]
pub(super) struct FloatSum {
    parts: Vec<f64>,
    /// The sum of the infinities and NaNs, which cannot be taken out again.
    unbounded: f64,
    pub count: i64,
}

impl FloatSum {
    /// Adds the number, or takes it out if `sign` is -1.
    pub fn add(&mut self, number: Number, sign: i64) {
        self.count += sign;
        let rounded = number.float();
        self.add_double(rounded * sign as f64);
        if let Number::Whole(whole) = number {
            self.add_double((i128::from(whole) - rounded as i128) as f64 * sign as f64);
        }
    }

    fn add_double(&mut self, mut carried: f64) {
        if !carried.is_finite() {
            self.unbounded += carried;
            return;
        }
        self.parts.retain_mut(|part| {
            let (large, small) = if carried.abs() < part.abs() { (*part, carried) } else { (carried, *part) };
            carried = large + small;
            *part = small - (carried - large);
            *part != 0.0 && part.is_finite()
        });
        match carried.is_finite() {
            true => self.parts.extend((carried != 0.0).then_some(carried)),
            false => self.unbounded += carried,
        }
    }

    pub fn is_exact(&self) -> bool {
        self.unbounded == 0.0
    }

    /// The double nearest to the sum, whatever the order in which it was built.
    pub fn rounded(&self) -> f64 {
        if !self.is_exact() {
            return self.unbounded;
        }
        let (mut parts, mut sum, mut lost) = (self.parts.iter().rev(), 0.0, 0.0);
        while lost == 0.0
            && let Some(part) = parts.next()
        {
            let next = sum + part;
            (sum, lost) = (next, part - (next - sum));
        }
        // What was lost may be exactly half a unit, and then the smaller parts break the tie.
        let tips =
            parts.next().is_some_and(|part| (*part < 0.0) == (lost < 0.0)) && (sum + 2.0 * lost) - sum == 2.0 * lost;
        if tips { sum + 2.0 * lost } else { sum }
    }

    pub fn to_bson(&self) -> Bson {
        if self.is_exact() { doc! { "parts": self.parts.clone(), "count": self.count }.into() } else { Bson::Null }
    }

    pub fn from_bson(stored: &Bson) -> Option<Self> {
        let state = stored.as_document()?;
        let mut sum = Self { count: Number::of(state.get("count")?)?.whole()?, ..Self::default() };
        for part in state.get_array("parts").ok()? {
            sum.add_double(Number::of(part)?.float());
        }
        Some(sum)
    }
}

/// Adds an integer or a decimal, or takes it out if `sign` is -1. `None` on overflow.
pub(super) fn add_exact(sum: Parts, number: Number, sign: i64) -> Option<Parts> {
    sum.add(number.exact()?.mul(Parts::whole(sign))?)
}
