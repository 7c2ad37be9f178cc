//! The application's own code, run as a rule on every write of a model.

use std::marker::PhantomData;

use super::{
    Odm,
    read::Query,
    rule::{Done, Need, Rule, Watch},
    write::{Delta, EntryId, Origin, Work},
};
use crate::{
    Error, Model, Result,
    bson::Bson,
    codec::{Raw, to_bson, to_bytes},
    schema::BOOKKEEPING,
};

/// One document's change. An insert has no `before`, and a delete no `after`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Change<M> {
    /// The document as it was stored.
    pub before: Option<M>,
    /// The document as it will be.
    pub after: Option<M>,
}

/// Code that runs in the transaction of every write of `M`, whichever call makes it.
///
/// An error aborts the write. A transaction may be retried, so a hook should act through `tx` alone.
pub trait Hooks<M: Model>: Send + Sync + 'static {
    /// Runs before a caller's write is completed and stored, and may edit the value in `change.after`.
    fn before_write(&self, tx: &Odm, change: &mut Change<M>) -> impl Future<Output = Result<()>> + Send {
        let _ = (tx, change);
        async { Ok(()) }
    }

    /// Runs once the write and its upkeep are stored. It also hears of the changes that rules make, such as a cascade's.
    fn after_write(&self, tx: &Odm, change: &Change<M>) -> impl Future<Output = Result<()>> + Send {
        let _ = (tx, change);
        async { Ok(()) }
    }
}

pub(crate) struct HookRule<M, H> {
    pub model: usize,
    pub hooks: H,
    pub marker: PhantomData<fn(M)>,
}

async fn change_of<M: Model>(work: &Work, model: usize, delta: &Delta) -> Result<Change<M>> {
    let mut images = [None, None];
    for (value, image) in images.iter_mut().zip([&delta.before, &delta.after]) {
        if let Some(image) = image {
            *value = Some(work.target(model).decode(&to_bytes(&**image)?).await?);
        }
    }
    let [before, after] = images;
    Ok(Change { before, after })
}

fn nested(work: &Work) -> Odm {
    work.odm.changed(|handle| handle.turn = handle.turn.as_ref().map(super::transaction::Turn::nested))
}

/// The images in `batch` were read before the hook ran, and the rules are about to rely on them.
async fn refuse_rewritten(work: &Work, model: usize, batch: &[EntryId]) -> Result<()> {
    let target = work.target(model);
    let without_books = |mut image: Bson| {
        image.as_document_mut().map(|fields| fields.remove(BOOKKEEPING));
        image
    };
    for (entry, before) in batch.iter().filter_map(|entry| Some((entry, work.before(*entry)?))) {
        let stored = target.open(&Query::new(target.model.has_id(work.id(*entry).clone()))).await?.all().await?.pop();
        let now = stored
            .map(|stored| Ok::<_, Error>(Raw::document(&target.model.shape.current_form(&stored)?).to_bson()?))
            .transpose()?;
        if !target.model.root.shape().reads_same(now.map(without_books).as_ref(), Some(before)) {
            return Err(Error::Usage(
                "`before_write` wrote to a document that is being written; edit `change.after`, or use `after_write`"
                    .into(),
            ));
        }
    }
    Ok(())
}

impl<M: Model, H: Hooks<M>> Rule for HookRule<M, H> {
    fn name(&self) -> String {
        format!("a hook on `{}`", M::model().name)
    }

    fn is_hook(&self) -> bool {
        true
    }

    fn watches(&self) -> Vec<Watch> {
        let all = Need::Transaction;
        vec![Watch {
            model: self.model,
            insert: all,
            delete: all,
            update: all,
            paths: vec![String::new()],
            writes: Vec::new(),
        }]
    }

    fn prepare<'a>(&'a self, work: &'a mut Work, model: usize, batch: &'a [EntryId]) -> Done<'a> {
        Box::pin(async move {
            let tx = nested(work);
            let writes = || tx.0.turn.as_ref().map(|turn| turn.writes());
            let writes_before = writes();
            for entry in batch.iter().copied().filter(|entry| work.origin(*entry) != Origin::Rule).collect::<Vec<_>>() {
                let mut change = change_of::<M>(work, model, &work.delta(entry)).await?;
                let given = change.after.as_ref().map(to_bson).transpose()?;
                self.hooks.before_write(&tx, &mut change).await?;
                match (given, change.after.as_ref().map(to_bson).transpose()?) {
                    (Some(given), Some(edited)) => work.apply_edit(entry, &given, &edited)?,
                    (None, None) => {}
                    _ => {
                        return Err(Error::Usage(
                            "a hook cannot turn a write into a delete or back; return an error to refuse it".into(),
                        ));
                    }
                }
            }
            if writes() != writes_before { refuse_rewritten(work, model, batch).await } else { Ok(()) }
        })
    }

    fn confirm<'a>(&'a self, work: &'a mut Work, model: usize, deltas: &'a [Delta]) -> Done<'a> {
        Box::pin(async move {
            for delta in deltas {
                self.hooks.after_write(&nested(work), &change_of(work, model, delta).await?).await?;
            }
            Ok(())
        })
    }
}

impl Work {
    fn apply_edit(&mut self, entry: EntryId, given: &Bson, edited: &Bson) -> Result<()> {
        let engine = self.engine.clone();
        let (actions, _) = crate::query::edit::changes(&engine.models[self.model_of(entry)].root, given, edited)?;
        self.edit(entry).map_or(Ok(()), |image| crate::query::apply::apply(&actions, image))
    }
}
