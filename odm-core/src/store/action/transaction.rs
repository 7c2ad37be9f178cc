use std::marker::PhantomData;

use futures_util::future::BoxFuture;
use mongodb::ClientSession;
use tracing::Instrument;

use crate::{
    Error, Odm, Result,
    store::{
        options::{Options, option_setters},
        transaction::{refuse_outer_handle, run},
    },
};

/// A transaction that runs when awaited. [`Odm::transaction`] makes it.
#[must_use = "a transaction does nothing until it is awaited"]
pub struct Transaction<'a, F> {
    call: Settings,
    body: F,
    borrows: PhantomData<&'a ()>,
}

struct Settings(Odm, Options);

impl Settings {
    fn options(&mut self) -> &mut Options {
        &mut self.1
    }
}

impl<F> Transaction<'_, F> {
    option_setters!(timeout write_concern defer);
}

impl<'a, F, Body, T, E> IntoFuture for Transaction<'a, F>
where
    F: FnOnce(Odm) -> Body + Clone + Send + 'a,
    Body: Future<Output = Result<T, E>> + Send + 'a,
    T: Send + 'a,
    E: From<Error> + Send + 'a,
{
    type Output = Result<T, E>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { call: Settings(odm, options), body, .. } = self;
        let work = async move {
            refuse_outer_handle(&odm)?;
            let Some(turn) = odm.0.turn.clone() else {
                return run(&odm, &options, move |tx| body.clone()(tx)).await;
            };
            let (before, result) = (turn.writes(), body(odm).await);
            if result.is_err() && turn.writes() != before {
                turn.fail(Error::Usage(
                    "a nested transaction failed after it had written, so the outer one cannot commit".into(),
                ));
            }
            result
        };
        Box::pin(work.instrument(tracing::debug_span!("odm", operation = "transaction")))
    }
}

impl Odm {
    /// Runs `body` in a snapshot transaction, and commits if it returns `Ok`.
    ///
    /// The body gets a handle with the same methods as this one, and runs again after a conflict, so
    /// it should have no other effects. On a handle that is already in a transaction, it joins that one.
    pub fn transaction<'a, F, Body, T, E>(&self, body: F) -> Transaction<'a, F>
    where
        F: FnOnce(Odm) -> Body + Clone + Send + 'a,
        Body: Future<Output = Result<T, E>> + Send + 'a,
        E: From<Error>,
    {
        Transaction { call: Settings(self.clone(), Options::default()), body, borrows: PhantomData }
    }

    /// Lends the transaction's session to calls on the driver, and retries the transaction if they need it.
    pub async fn with_session<T>(
        &self,
        calls: impl AsyncFnOnce(&mut ClientSession) -> mongodb::error::Result<T>,
    ) -> Result<T> {
        let turn = self
            .0
            .turn
            .as_ref()
            .ok_or_else(|| Error::Usage("`with_session` needs the handle of a transaction".into()))?;
        turn.take(async {
            let mut session = turn.session().await?;
            turn.count_write();
            Ok(calls(&mut session).await?)
        })
        .await
    }
}
