use std::sync::Arc;

use crate::{
    Model, Result,
    codec::Raw,
    query::view::{Projection, View},
    schema,
    store::{read::Query, target::Target},
};

type Boxed<V> = Arc<dyn Fn(&[u8]) -> Result<V> + Send + Sync>;

/// Turns a stored document into what a read returns.
pub(super) enum Output<V> {
    Model(fn(&[u8]) -> Result<V>),
    Other(Boxed<V>),
}

impl<V> Clone for Output<V> {
    fn clone(&self) -> Self {
        match self {
            Output::Model(decode) => Output::Model(*decode),
            Output::Other(decode) => Output::Other(decode.clone()),
        }
    }
}

impl<M: Model> Output<M> {
    pub fn model() -> Self {
        Output::Model(schema::decode::<M>)
    }
}

impl<V: View<Of: Model>> Output<V> {
    /// Narrows `query` to what the view shows.
    pub fn view(query: &mut Query) -> Self {
        let (mut projection, model) = (Projection::default(), V::Of::model());
        let read = V::reading(&mut projection);
        query.projection = Some(projection.paths);
        Output::Other(Arc::new(move |document| {
            read(Raw::document(&model.current_form(document)?)).map_err(|cause| model.unreadable(document, cause))
        }))
    }
}

impl<V: Send> Output<V> {
    #[inline]
    pub fn decode(&self, document: &[u8]) -> Result<V> {
        match self {
            Output::Model(decode) => decode(document),
            Output::Other(decode) => decode(document),
        }
    }

    /// Decodes a document, computing any derived field that it is too old to have.
    pub async fn read(&self, target: Target<'_>, document: &[u8]) -> Result<V> {
        let error = match self.decode(document) {
            Err(error) => error,
            value => return value,
        };
        self.decode(&Box::pin(target.completed(document, error)).await?)
    }

    pub async fn collect(&self, target: Target<'_>, query: &Query) -> Result<Vec<V>> {
        let mut values = Vec::with_capacity(query.limit.map_or(0, |limit| limit.min(128) as usize));
        target
            .drain(target.open(query).await?, &mut |document| self.decode(document).map(|value| values.push(value)))
            .await?;
        Ok(values)
    }
}
