//! `#[subset]`: the first few children, shown on their parent.

use futures_util::future::BoxFuture;

use super::children::{Family, Shift, Summarised, Summary};
use crate::{
    Result,
    bson::{Bson, Document},
    query::Path,
    schema::{
        FieldShape,
        link::{self, Linked},
    },
    store::write::{EntryId, Link, Work},
};

pub(super) struct Subset {
    field: Path,
    /// Ends with the id, so that there are no ties.
    sort: Vec<(Path, bool)>,
    max: usize,
    projection: Vec<(&'static FieldShape, Path)>,
}

pub(super) fn rule(subset: link::Subset, linked: &Linked) -> Summarised<Subset> {
    let link::Subset { children, mut sort, max, projection } = subset;
    sort.push((linked.models[children.by.child].id.clone(), false));
    let summary = Subset { field: children.field.clone(), sort, max, projection };
    Summarised::new("subset", children, summary, linked)
}

impl Subset {
    fn shown(&self, child: &Bson) -> Bson {
        self.projection
            .iter()
            .map(|(field, source)| (field.key.to_owned(), source.natural(child)))
            .collect::<Document>()
            .into()
    }
}

impl Summary for Subset {
    fn inputs(&self) -> Vec<&Path> {
        self.sort.iter().map(|(path, _)| path).chain(self.projection.iter().map(|(_, path)| path)).collect()
    }

    fn describe(&self) -> String {
        let directions: Vec<_> = self.sort.iter().map(|(_, descending)| descending).collect();
        format!("first {} {directions:?} of {}", self.max, super::prefixes(self.inputs()).join(" "))
    }

    fn contributions(&self, family: &Family, child: &Bson) -> Vec<(Link, Bson)> {
        let everything: Bson = self.inputs().into_iter().map(|path| path.natural(child)).collect();
        family.distinct_links(child).into_iter().map(|link| (link, everything.clone())).collect()
    }

    fn clear(&self, work: &mut Work, parent: EntryId) -> Result<()> {
        work.set(parent, &self.field, &Bson::Array(Vec::new())).map(drop)
    }

    /// The parent need not hold the sort keys, so only the index knows who is among the first.
    fn adjust(&self, _: &mut Work, _: EntryId, _: &Shift) -> Result<bool> {
        Ok(false)
    }

    fn recompute<'a>(
        &'a self,
        family: &'a Family,
        work: &'a mut Work,
        parents: &'a [(EntryId, Link)],
    ) -> BoxFuture<'a, Result<Vec<EntryId>>> {
        Box::pin(async move {
            let mut wrong = Vec::new();
            for (parent, link) in parents {
                let mut first = Vec::new();
                let keep = |child: &Bson| {
                    first.push(self.shown(child));
                    Ok(())
                };
                family.each_child(work, family.query([link], &self.sort, Some(self.max)), self.inputs(), keep).await?;
                wrong.extend(
                    work.set(*parent, &self.field, &self.field.shape().natural(&first.into()))?.then_some(*parent),
                );
            }
            Ok(wrong)
        })
    }
}
