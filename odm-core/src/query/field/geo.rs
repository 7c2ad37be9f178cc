use super::Field;
use crate::{
    Error,
    bson::doc,
    codec::to_bson,
    geo::{Area, GeoJson, Point},
    query::{Condition, Filter, condition::Test, kind::Readable},
};

impl<M, T: GeoJson, K, O, A: Readable> Field<M, T, K, O, A> {
    fn geo(&self, operator: &'static str, geometry: &impl GeoJson) -> Filter<M> {
        self.filter(|path| {
            Ok(Condition::test(path, Test::Geo(operator, doc! { "$geometry": to_bson(geometry)? }.into())))
        })
    }

    /// Lies within `meters` of `center`.
    ///
    /// A plain `find` without a sort returns the nearest first, which needs a `2dsphere` index.
    pub fn near(&self, center: Point, meters: f64) -> Filter<M> {
        self.filter(|path| {
            match center.longitude().abs() <= 180.0 && center.latitude().abs() <= 90.0 && meters >= 0.0 {
                true => Ok(Condition::test(path, Test::Near { center: center.coordinates, meters })),
                false => {
                    Err(Error::Usage("`near` needs a longitude within 180, a latitude within 90 and a distance".into()))
                }
            }
        })
    }

    /// Lies wholly inside `area`.
    pub fn within(&self, area: &impl Area) -> Filter<M> {
        self.geo("$geoWithin", area)
    }

    /// Shares a point with `geometry`.
    pub fn intersects(&self, geometry: &impl GeoJson) -> Filter<M> {
        self.geo("$geoIntersects", geometry)
    }
}
