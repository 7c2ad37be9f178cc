use std::{any::TypeId, sync::Arc, time::Duration};

use super::{
    rule::{Layout, Need, Rule, Watch},
    session::KeptSession,
};
use crate::{
    Error, Result,
    bson::DateTime,
    query::Path,
    schema::{index::Index, link::LinkedModel, model::ModelShape, version::overlaps},
};

/// What all handles that come from one `connect` share: the linked schema and its rules.
pub(crate) struct Engine {
    pub models: Vec<LinkedModel>,
    pub rules: Vec<Box<dyn Rule>>,
    pub plans: Vec<ModelPlan>,
    /// The same for collections that hold nothing but the current version.
    pub plans_of_one_version: Vec<ModelPlan>,
    pub settings: Settings,
    /// False on a standalone server.
    pub has_transactions: bool,
    pub session: KeptSession,
    /// Sorted.
    by_type: Vec<(TypeId, usize)>,
}

#[derive(Clone)]
pub(crate) struct Settings {
    pub clock: Arc<dyn Fn() -> DateTime + Send + Sync>,
    /// How long a transaction is retried unless its call has a timeout.
    pub deadline: Duration,
    pub merge_inserts: bool,
    pub write_back_on_read: bool,
}

/// What the write path does for one model.
#[derive(Default)]
pub(crate) struct ModelPlan {
    /// Positions in [`Engine::rules`], in the order in which they run.
    pub rules: Vec<usize>,
    pub watches: Vec<Watch>,
    pub insert: Need,
    pub delete: Need,
    pub layout: Option<Box<dyn Layout>>,
    /// The fields with constraints.
    pub constrained: Vec<Path>,
    /// The first key of each index with a later key that a version step changes.
    pub changing_indexes: Vec<String>,
}

const ON_A_STANDALONE: &str = "and the server is a standalone; start mongod with `--replSet rs0` and run \
                               `rs.initiate()` once, which makes it a replica set of one";

/// A declaration under which documents move back and forth in their indexes, so that only a snapshot reads each once.
fn needing_snapshots(model: &LinkedModel) -> Option<String> {
    let ModelShape { versions, bucket, .. } = model.shape;
    let declaration = match bucket {
        _ if *versions.known().end() > versions.current => "a step declared ahead",
        Some(bucket) if bucket.window_millis.is_none() && !bucket.native => "a bucket without a `window`",
        _ => return None,
    };
    Some(format!("{declaration} in `{}`", model.collection))
}

impl Engine {
    pub fn new(
        models: Vec<LinkedModel>,
        rules: Vec<Box<dyn Rule>>,
        layout: impl Fn(&LinkedModel) -> Option<Box<dyn Layout>>,
        settings: Settings,
        has_transactions: bool,
    ) -> Result<Self> {
        if let Some(declaration) = models.iter().find_map(needing_snapshots).filter(|_| !has_transactions) {
            return Err(Error::Schema(format!("{declaration} needs snapshot reads, {ON_A_STANDALONE}")));
        }
        let plan = |model: &LinkedModel| {
            let is_constrained = |path: &&Path| path.field().is_some_and(|field| field.constraints().next().is_some());
            let first_key_if_changing = |index: &Index| {
                let mut keys = index.keys.keys();
                keys.next().filter(|_| keys.any(|key| model.shape.versions.changes(key))).cloned()
            };
            ModelPlan {
                changing_indexes: model.indexes.iter().filter_map(first_key_if_changing).collect(),
                layout: layout(model),
                constrained: model.declared.iter().filter(is_constrained).cloned().collect(),
                ..ModelPlan::default()
            }
        };
        let [mut plans, mut plans_of_one_version] = [(); 2].map(|()| models.iter().map(&plan).collect::<Vec<_>>());
        for (index, rule) in rules.iter().enumerate() {
            for watch in rule.watches() {
                let obstacle = match watch.insert.max(watch.update).max(watch.delete) {
                    Need::Nothing | Need::Document => None,
                    _ if !has_transactions => Some(ON_A_STANDALONE),
                    _ => models[watch.model].shape.capped.map(|_| "which cannot write a capped collection"),
                };
                if let Some(obstacle) = obstacle {
                    return Err(Error::Schema(format!("{} needs transactions, {obstacle}", rule.name())));
                }
                if !rule.is_for_mixed_versions() {
                    plans_of_one_version[watch.model].add(index, watch.clone());
                }
                plans[watch.model].add(index, watch);
            }
        }
        let mut by_type: Vec<_> = models.iter().map(|model| (model.shape.type_id, model.index)).collect();
        by_type.sort_unstable();
        Ok(Self {
            models,
            rules,
            plans,
            plans_of_one_version,
            settings,
            has_transactions,
            session: KeptSession::default(),
            by_type,
        })
    }

    #[inline(always)]
    pub fn model(&self, shape: &ModelShape) -> Result<&LinkedModel> {
        let found = self.by_type.binary_search_by_key(&shape.type_id, |(type_id, _)| *type_id);
        found
            .map(|at| &self.models[self.by_type[at].1])
            .map_err(|_| Error::Usage(format!("`{}` is not in the schema; add it to `schema![..]`", shape.name)))
    }
}

impl ModelPlan {
    fn add(&mut self, rule: usize, watch: Watch) {
        self.rules.extend((self.rules.last() != Some(&rule)).then_some(rule));
        (self.insert, self.delete) = (self.insert.max(watch.insert), self.delete.max(watch.delete));
        self.watches.push(watch);
    }

    /// What an update of these paths needs, counting the paths that rules write in turn.
    #[inline(always)]
    pub fn update_need(&self, paths: impl Iterator<Item = String>) -> Need {
        if self.watches.is_empty() { Need::Nothing } else { self.need_of_watches(paths.collect()) }
    }

    fn need_of_watches(&self, mut paths: Vec<String>) -> Need {
        let (mut idle, mut need) = (Vec::from_iter(&self.watches), Need::Nothing);
        let wakes = |watch: &Watch, paths: &[String]| {
            watch.paths.iter().any(|watched| paths.iter().any(|path| overlaps(watched, path)))
        };
        while let Some(at) = idle.iter().position(|watch| wakes(watch, &paths)) {
            let watch = idle.swap_remove(at);
            need = need.max(watch.update);
            paths.extend_from_slice(&watch.writes);
        }
        need
    }
}
