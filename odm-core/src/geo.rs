//! GeoJSON geometries. A position is `[longitude, latitude]`, in degrees.

use serde::{Deserialize, Serialize};

use crate::{Embedded, codec::Stored};

/// A longitude and a latitude.
pub type Position = [f64; 2];

/// A type stored as a GeoJSON geometry. Its fields have `near`, `within` and `intersects`.
pub trait GeoJson: Stored {}

/// A geometry that others can lie within.
pub trait Area: GeoJson {}

macro_rules! geometries {
    ($($(#[$doc:meta])* $name:ident($coordinates:ty),)*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
            #[serde(tag = "type")]
            pub struct $name {
                /// The positions.
                pub coordinates: $coordinates,
            }

            impl GeoJson for $name {}
        )*

        /// A geometry of any type.
        #[derive(Clone, Debug, PartialEq, Embedded, Serialize, Deserialize)]
        #[serde(tag = "type")]
        pub enum Geometry {
            $($(#[$doc])* $name {
                /// The positions.
                coordinates: $coordinates,
            },)*
            /// Several geometries.
            GeometryCollection {
                /// The members.
                geometries: Vec<Geometry>,
            },
        }
    };
}

geometries! {
    /// One position.
    Point(Position),
    /// Several positions.
    MultiPoint(Vec<Position>),
    /// A line through two or more positions.
    LineString(Vec<Position>),
    /// Several lines.
    MultiLineString(Vec<Vec<Position>>),
    /// A closed outer ring, then the rings of any holes.
    Polygon(Vec<Vec<Position>>),
    /// Several polygons.
    MultiPolygon(Vec<Vec<Vec<Position>>>),
}

impl GeoJson for Geometry {}
impl Area for Polygon {}
impl Area for MultiPolygon {}

impl Copy for Point {}

impl Point {
    /// The point at a longitude and a latitude.
    pub fn new(longitude: f64, latitude: f64) -> Self {
        Self { coordinates: [longitude, latitude] }
    }

    /// Degrees east.
    pub fn longitude(&self) -> f64 {
        self.coordinates[0]
    }

    /// Degrees north.
    pub fn latitude(&self) -> f64 {
        self.coordinates[1]
    }
}

impl Polygon {
    /// The polygon with these corners and no holes. The ring is closed if it is open.
    pub fn new(corners: impl IntoIterator<Item = Position>) -> Self {
        let mut ring: Vec<_> = corners.into_iter().collect();
        ring.extend(ring.first().copied().filter(|first| ring.last() != Some(first)));
        Self { coordinates: vec![ring] }
    }
}
