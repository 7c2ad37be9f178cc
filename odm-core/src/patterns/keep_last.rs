//! `#[embed(keep_last = n)]`. A plain push cuts the list with `$slice`; this cuts it on every other write.

use crate::{
    bson::Bson,
    query::Path,
    schema::link::LinkedModel,
    store::{
        rule::{Done, Need, Rule, Watch},
        write::{EntryId, Work},
    },
};

pub(super) struct KeepLast {
    model: usize,
    lists: Vec<(Path, usize)>,
}

impl KeepLast {
    pub fn of(model: &LinkedModel) -> Option<Self> {
        let lists: Vec<_> =
            model.declared.iter().filter_map(|path| Some((path.clone(), path.field()?.keep_last()?))).collect();
        (!lists.is_empty()).then_some(Self { model: model.index, lists })
    }
}

impl Rule for KeepLast {
    fn name(&self) -> String {
        "`keep_last`".to_owned()
    }

    fn watches(&self) -> Vec<Watch> {
        vec![Watch { model: self.model, insert: Need::Document, ..Watch::default() }]
    }

    fn prepare<'a>(&'a self, work: &'a mut Work, _: usize, batch: &'a [EntryId]) -> Done<'a> {
        let mut cut = || {
            for (entry, (lists, kept)) in
                batch.iter().flat_map(|entry| self.lists.iter().map(move |list| (*entry, list)))
            {
                let changed = work.delta(entry).changes(lists);
                let Some(image) = work.edit(entry).filter(|_| changed) else { continue };
                for list in lists.expand(image) {
                    list.edit(image, |slot| {
                        if let Some(Bson::Array(items)) = slot {
                            items.drain(..items.len().saturating_sub(*kept));
                        }
                        Ok(())
                    })?;
                }
            }
            Ok(())
        };
        Box::pin(std::future::ready(cut()))
    }
}
