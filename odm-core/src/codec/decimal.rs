//! Exact arithmetic on Decimal128, which the bson crate only parses and prints.

use std::cmp::Ordering;

use crate::bson::Decimal128;

const BIAS: i32 = 6176;
const MAX_EXPONENT: i32 = 6111;
const COEFFICIENT_BITS: u32 = 113;
const LIMIT: u128 = 10u128.pow(34);

/// A finite decimal: `coefficient * 10^exponent`.
#[derive(Clone, Copy)]
pub(crate) struct Parts {
    pub coefficient: i128,
    pub exponent: i32,
}

impl Parts {
    pub fn whole(value: impl Into<i128>) -> Self {
        Self { coefficient: value.into(), exponent: 0 }
    }

    /// `None` for NaN and the infinities.
    pub fn of(value: &Decimal128) -> Option<Self> {
        let bits = u128::from_le_bytes(value.bytes());
        let magnitude = bits & ((1 << COEFFICIENT_BITS) - 1);
        if (bits >> 125) & 0b11 == 0b11 || magnitude >= LIMIT {
            return None;
        }
        let sign = if bits >> 127 == 1 { -1 } else { 1 };
        let exponent = ((bits >> COEFFICIENT_BITS) & 0x3FFF) as i32 - BIAS;
        Some(Self { coefficient: sign * magnitude as i128, exponent })
    }

    /// `None` if Decimal128 would have to round.
    pub fn pack(self) -> Option<Decimal128> {
        let fits = |parts: &Self| parts.coefficient.unsigned_abs() < LIMIT;
        let parts = Some(self).filter(fits).or(Some(self.trimmed())).filter(fits)?;
        (-BIAS..=MAX_EXPONENT).contains(&parts.exponent).then(|| {
            let sign = u128::from(parts.coefficient < 0) << 127;
            let exponent = ((parts.exponent + BIAS) as u128) << COEFFICIENT_BITS;
            Decimal128::from_bytes((sign | exponent | parts.coefficient.unsigned_abs()).to_le_bytes())
        })
    }

    /// The same number without trailing zeros, so that equal numbers have equal parts.
    pub fn trimmed(mut self) -> Self {
        if self.coefficient == 0 {
            return Self::whole(0);
        }
        while self.coefficient % 10 == 0 {
            self = Self { coefficient: self.coefficient / 10, exponent: self.exponent + 1 };
        }
        self
    }

    /// The coefficient at a smaller exponent.
    pub fn scaled_to(self, exponent: i32) -> Option<i128> {
        if self.coefficient == 0 {
            return Some(0);
        }
        let shift = u32::try_from(self.exponent - exponent).ok()?;
        self.coefficient.checked_mul(10i128.checked_pow(shift)?)
    }

    pub fn add(self, other: Self) -> Option<Self> {
        let exponent = self.exponent.min(other.exponent);
        let coefficient = self.scaled_to(exponent)?.checked_add(other.scaled_to(exponent)?)?;
        Some(Self { coefficient, exponent })
    }

    pub fn mul(self, other: Self) -> Option<Self> {
        let coefficient = self.coefficient.checked_mul(other.coefficient)?;
        Some(Self { coefficient, exponent: self.exponent + other.exponent })
    }

    pub fn compare(self, other: Self) -> Ordering {
        let exponent = self.exponent.min(other.exponent);
        // The side that overflows when scaled is the larger in magnitude.
        match (self.scaled_to(exponent), other.scaled_to(exponent)) {
            (Some(left), Some(right)) => left.cmp(&right),
            (None, _) => self.coefficient.cmp(&0),
            (_, None) => 0.cmp(&other.coefficient),
        }
    }
}
