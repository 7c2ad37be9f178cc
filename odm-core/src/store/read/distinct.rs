//! The different values at a path.

use std::collections::HashSet;

use super::{Plan, Query};
use crate::{
    Error, Result,
    bson::{Bson, doc},
    codec::Raw,
    query::{Path, Step, compile::expression},
    schema::order::{self, Key},
    store::target::Target,
};

impl Target<'_> {
    pub async fn distinct(self, mut query: Query, path: &Path) -> Result<Vec<Bson>> {
        let mut parts = path
            .steps
            .split_inclusive(Step::fans_out)
            .chain(path.steps.last().filter(|last| last.fans_out()).map(|_| &[][..]));
        let (mut root, mut from, mut stages) = (path.root, expression::root(), Vec::new());
        for steps in &mut parts {
            let (each, within) = match steps.split_last() {
                Some((Step::Each { item, filter }, within)) => (Some((item, filter)), within),
                _ => (None, steps),
            };
            let value = expression::value(&Path::root(root).extended(within), &from);
            query.uses.extend(query.uses.is_empty().then(|| value.clone()));
            stages.push(doc! { "$project": { "v": value } });
            from = "$v".into();
            if let Some((item, filter)) = each {
                stages.push(doc! { "$unwind": "$v" });
                stages.extend(
                    filter
                        .as_deref()
                        .map(|filter| expression::condition(filter, &from))
                        .transpose()?
                        .map(|test| doc! { "$match": { "$expr": test } }),
                );
                root = *item;
            }
        }
        let plan = self.plan_query(&query).await?;
        if let (Some(first), Some(value)) = (stages.first_mut(), query.uses.first()) {
            *first = doc! { "$project": { "v": self.model.shape.versions.across(value.clone(), &plan.others) } };
        }
        let mut values = match self.distinct_by_command(&query, &plan, path).await? {
            Some(values) => values,
            None => {
                let group = vec![doc! { "$group": { "_id": "$v" } }, doc! { "$sort": { "_id": 1 } }];
                let groups = plan
                    .reader(self)
                    .aggregate([self.stages(&query, &plan), stages, group].concat(), 20_000)
                    .await?
                    .all()
                    .await?;
                groups.iter().map(|group| Raw::document(group).id()).collect::<Result<_, _>>()?
            }
        };
        let mut seen = HashSet::new();
        values.retain(|value| *value != Bson::Null && seen.insert(Key::of(&path.shape().natural(value))));
        Ok(values)
    }

    /// The `distinct` command can skip through an index. It suits only a stored scalar, and a reply of one document.
    async fn distinct_by_command(self, query: &Query, plan: &Plan, path: &Path) -> Result<Option<Vec<Bson>>> {
        const REPLY_TOO_LARGE: i32 = 17217;
        let is_plain =
            !path.fans_out() && !path.shape().may_be_array() && plan.others.is_empty() && self.plan().layout.is_none();
        // On shards it can see the leftovers of a moved chunk, and no transaction may run it.
        let suits = is_plain
            && query.skip == 0
            && query.limit.is_none()
            && self.options.collation.is_none()
            && self.model.shard_key.is_empty()
            && plan.snapshot.is_none()
            && !self.in_transaction();
        let Some(key) = query.uses.first().and_then(expression::as_path).filter(|_| suits) else { return Ok(None) };
        match self.distinct_values(key, plan.filter.clone().render()).await {
            Ok(mut values) => {
                values.sort_by(order::compare);
                Ok(Some(values))
            }
            Err(error) if error.server_code() == Some(REPLY_TOO_LARGE) || matches!(error, Error::TooLarge(_)) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}
