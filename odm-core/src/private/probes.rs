//! Lets the fuzz targets reach page tokens without a server.

use crate::{
    Model, Result, Schema,
    bson::Document,
    query::{Sort, compile::Match, paging::Keyset},
};

/// A listing in one order.
pub struct Pages(Keyset);

impl Pages {
    pub fn new<M: Model>(sort: Sort<M>) -> Result<Self> {
        Keyset::new(&Schema::new().with::<M>().link()?.models[0], &sort.keys).map(Self)
    }

    /// A token with a right checksum around any bytes, as a client could forge it.
    pub fn forge(&self, payload: &[u8]) -> String {
        self.0.seal(payload)
    }

    /// The filter for the rows beyond a token.
    pub fn filter(&self, token: &str) -> Result<Document> {
        Ok(Match::of(&self.0.beyond(&self.0.place(token)?))?.render())
    }
}
