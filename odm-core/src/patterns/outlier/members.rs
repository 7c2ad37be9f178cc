//! The calls on an outlier's whole list.

use std::marker::PhantomData;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

use super::{in_order, rows};
use crate::{
    Error, Identified, IntoId, Model, Odm, Result,
    bson::{Bson, Document, doc},
    codec::{Form, Plain, Raw, from_bytes, to_bytes, value},
    query::{
        Condition, FieldRef, Fields, Operand, Path,
        condition::{Comparison, Test},
        kind::{Always, List},
        update::{Action, Operation},
    },
    schema::{
        Shape, order,
        outlier::{Outlier, Overflow},
    },
    store::{
        Page,
        read::Query,
        target::{Call, Target},
        write::{Image, UpdateRequest},
    },
};

/// How many members one transaction adds.
const BATCH: usize = 2_000;

/// All members of one document's `#[outlier]` list, inline or not. They are a set. [`Odm::members`] makes it.
///
/// Each call fails with `NotFound` if the owner does not exist.
pub struct Members<T, F = Plain> {
    list: Whole,
    form: PhantomData<fn(T, F)>,
}

#[derive(Clone)]
struct Whole {
    call: Call,
    owner: Result<Bson>,
    path: Path,
}

impl Odm {
    /// The whole of an `#[outlier]` list: `db.members(id, |user| user.followers())`.
    pub fn members<M: Identified, T, F, L: FieldRef<Model = M, Kind = List<T, F>>>(
        &self,
        owner: impl IntoId<M>,
        list: impl FnOnce(&Fields<M>) -> L,
    ) -> Members<T, F> {
        let owner = M::encode_key(&owner.into_id()).map_err(Error::from);
        Members {
            list: Whole { call: Call::new::<M>(self), owner, path: list(&M::fields()).as_field().path.clone() },
            form: PhantomData,
        }
    }
}

impl<T, F: Form<T>> Members<T, F> {
    fn stored(member: impl Operand<T, Always>) -> Result<Bson> {
        Ok(member.lend(|member| member.map_or(Ok(Bson::Null), value::encode::<F, T>))?)
    }

    /// Adds a member, and says whether it is new.
    pub fn add(&self, member: impl Operand<T, Always>) -> impl Future<Output = Result<bool>> + Send {
        let added = self.add_all([member]);
        async { Ok(added.await? > 0) }
    }

    /// Adds members, 2,000 to a transaction, and says how many are new.
    pub fn add_all(
        &self,
        members: impl IntoIterator<Item = impl Operand<T, Always>>,
    ) -> impl Future<Output = Result<u64>> + Send {
        let (list, members) = (&self.list, members.into_iter().map(Self::stored).collect::<Result<Vec<_>>>());
        async move {
            let (mut added, is_atomic) = (0, list.call.target()?.in_transaction());
            for batch in members?.chunks(BATCH) {
                let grown = list.change(Operation::AddToSet(batch.to_vec())).await;
                added += grown.map_err(|error| error.after(if is_atomic { 0 } else { added }))?.unsigned_abs();
            }
            Ok(added)
        }
    }

    /// Removes a member, and says whether it was one. A member of the overflow takes a place that comes free.
    pub fn remove(&self, member: impl Operand<T, Always>) -> impl Future<Output = Result<bool>> + Send {
        let (list, member) = (&self.list, Self::stored(member));
        async move { list.remove(&member?).await }
    }

    /// Whether this is a member. Without overflow it is one read.
    pub fn contains(&self, member: impl Operand<T, Always>) -> impl Future<Output = Result<bool>> + Send {
        let (list, member) = (&self.list, Self::stored(member));
        async move { Ok(!list.from(Some((Comparison::Eq, F::shape().natural(&member?))), 1).await?.is_empty()) }
    }

    /// The number of members, in one read.
    pub async fn count(&self) -> Result<u64> {
        let (target, outlier) = self.list.outlier()?;
        let owner = self.list.call.read("count_members", self.list.owner(target)).await?;
        Ok(outlier.inline(&owner).len() as u64 + outlier.overflow_count(&owner).unsigned_abs())
    }

    /// Up to `size` members in ascending order: the first ones, or those after the page that gave `token`.
    /// Pages only lead forwards.
    pub async fn page(&self, size: u64, token: Option<&str>) -> Result<Page<T>> {
        let after = |token: &str| from_bytes::<Document>(&URL_SAFE_NO_PAD.decode(token).ok()?).ok()?.remove("after");
        let is_member = |after: &Bson| value::decode::<F, T>(&F::shape().stored(after)).is_ok();
        let after = token.map(|token| after(token).filter(is_member).ok_or(Error::PageToken)).transpose()?;
        let size = usize::try_from(size).ok().filter(|size| (1..1 << 31).contains(size));
        let size = size.ok_or_else(|| Error::Usage("a page has a size of at least 1, and under 2^31".into()))?;
        let mut members = self.list.from(after.map(|after| (Comparison::Gt, after)), size + 1).await?;
        let last = (members.len() > size).then(|| to_bytes(&doc! { "after": &members[size - 1] })).transpose()?;
        members.truncate(size);
        let items = members.iter().map(|member| value::decode::<F, T>(&F::shape().stored(member)));
        let unreadable =
            |cause: crate::codec::CodecError| self.list.call.shape.unreadable(&[], cause.at(&self.list.path));
        let items = items.collect::<Result<_, _>>().map_err(unreadable)?;
        Ok(Page { items, next: last.map(|last| URL_SAFE_NO_PAD.encode(last)), previous: None })
    }
}

impl Whole {
    fn outlier(&self) -> Result<(Target<'_>, &Outlier)> {
        let target = self.call.target()?;
        let outlier = target.model.outliers.iter().find(|outlier| outlier.list.dotted() == self.path.dotted());
        let not_declared = || Error::Usage(format!("`{}.{}` has no `#[outlier]`", target.model.shape.name, self.path));
        Ok((target, outlier.ok_or_else(not_declared)?))
    }

    async fn owner(&self, target: Target<'_>) -> Result<Bson> {
        let id = self.owner.clone()?;
        let document = target.get(&id).await?.ok_or_else(|| target.model.not_found(&id))?;
        Ok(Raw::document(&target.model.shape.current_form(&document)?).to_bson()?)
    }

    /// Changes the inline list, which the rule then settles, and returns by how much the whole has grown.
    async fn change(&self, operation: Operation) -> Result<i64> {
        let ((target, outlier), id) = (self.outlier()?, self.owner.clone()?);
        let query = Query::new(target.scoped(target.model.has_id(id.clone()))?);
        let request =
            UpdateRequest { query, actions: vec![Action { path: self.path.clone(), operation }], expected: Vec::new() };
        let (outcome, _) = self.call.write("members", target.update_first(request, Image::Neither)).await?;
        let changed = outcome.images.first().ok_or_else(|| target.model.not_found(&id))?;
        let size = |owner: Option<&Bson>| {
            owner.map_or(0, |owner| outlier.inline(owner).len() as i64 + outlier.overflow_count(owner))
        };
        Ok(size(changed.after.as_deref()) - size(changed.before.as_deref()))
    }

    async fn remove(&self, member: &Bson) -> Result<bool> {
        let Shape::List { item, .. } = self.path.shape() else { return Ok(false) };
        let remove = |tx: Odm| async move {
            let mut within = self.clone();
            within.call.odm = tx;
            if within.change(Operation::Pull(Condition::equals(&Path::root(item), member.clone()))).await? < 0 {
                return Ok(true);
            }
            let (target, outlier) = within.outlier()?;
            let row = rows(&target.model.id.shape().natural(&self.owner.clone()?), Some(&[item().natural(member)]));
            let deleted = Target::plain(target.odm, outlier.overflow).delete_matching(row, false, true);
            Ok(within.call.write("members", deleted).await? > 0)
        };
        self.call.odm.transaction(remove).await
    }

    /// The least `limit` members that compare so with a natural value.
    async fn from(&self, bound: Option<(Comparison, Bson)>, limit: usize) -> Result<Vec<Bson>> {
        let (target, outlier) = self.outlier()?;
        let passes = |member: &Bson| {
            bound.as_ref().is_none_or(|(comparison, bound)| comparison.accepts(order::compare(member, bound)))
        };
        let inline = |owner: &Bson| outlier.inline(owner).into_iter().filter(passes).collect::<Vec<_>>();
        let read = async {
            let owner = self.owner(target).await?;
            let mut members = inline(&owner);
            let is_single = matches!(bound, Some((Comparison::Eq, _)));
            if outlier.overflow_count(&owner) > 0 && (members.is_empty() || !is_single) {
                let test = |(comparison, bound)| {
                    Condition::test(&Overflow::fields().member().path, Test::Range(comparison, bound))
                };
                let filter = rows(&target.model.id.natural(&owner), None).and(Condition::all(bound.clone().map(test)));
                let found =
                    Target::plain(target.odm, outlier.overflow).open(&in_order(filter, limit)).await?.all().await?;
                // Members only move inwards, so one that has left the overflow meanwhile is in the owner now.
                if found.is_empty() || !is_single {
                    members = inline(&self.owner(target).await?);
                }
                for row in found {
                    members.push(from_bytes::<Overflow>(&row)?.member);
                }
            }
            members.sort_by(order::compare);
            members.dedup_by(|left, right| order::same(left, right));
            members.truncate(limit);
            Ok(members)
        };
        self.call.read("members", read).await
    }
}
