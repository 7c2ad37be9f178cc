//! The indexes that a model declares, and those that its patterns need.

use super::{
    Shape,
    declaration::{Declaration, OnDelete, Operation, PathFn, Role},
    link::{Derivation, LinkedModel, refuse},
    order,
    version::Origin,
};
use crate::{
    Result,
    bson::{self, Bson, Document, doc},
    codec::{
        Tag,
        form::{ATTRIBUTE_KEY, ATTRIBUTE_VALUE},
    },
    query::{Condition, Path, Step, compile::Match},
};

/// The field from which the library's text indexes would take a document's language.
pub(crate) const LANGUAGE_KEY: &str = "_odm_language";

#[allow(missing_docs, reason = "hidden: only generated code names it")]
pub struct IndexDeclaration {
    pub keys: &'static [(PathFn, IndexKey)],
    pub name: Option<&'static str>,
    pub unique: bool,
    pub sparse: bool,
    pub ttl_seconds: Option<i64>,
    pub partial: Option<fn() -> Condition>,
    /// A locale and a strength.
    pub collation: Option<(&'static str, i32)>,
}

#[allow(missing_docs, reason = "hidden: only generated code names it")]
#[derive(Clone, Copy, PartialEq)]
pub enum IndexKey {
    Ascending,
    Descending,
    Text { weight: i32 },
    Sphere,
    Hashed,
    Wildcard,
}

#[derive(Clone)]
pub(crate) struct Index {
    pub name: String,
    pub keys: Document,
    /// The options, as `createIndexes` takes them.
    pub options: Document,
}

impl Index {
    pub fn new(keys: Document, options: Document) -> Self {
        let name = |(key, kind): (&String, &Bson)| {
            format!("{key}_{}", kind.as_str().map_or_else(|| kind.to_string(), str::to_owned))
        };
        Self { name: keys.iter().map(name).collect::<Vec<_>>().join("_"), keys, options }
    }

    /// Whether every query on `keys` can use this index.
    fn serves(&self, keys: &Document) -> bool {
        let is_whole =
            ["partialFilterExpression", "sparse", "collation"].iter().all(|option| !self.options.contains_key(option));
        let same = |((own, kind), (key, wanted)): ((&String, &Bson), (&String, &Bson))| {
            own == key && (kind == wanted || keys.len() == 1 && kind.as_i32().is_some())
        };
        is_whole && self.keys.len() >= keys.len() && self.keys.iter().zip(keys).all(same)
    }
}

impl IndexDeclaration {
    pub(super) fn link(&self, model: &LinkedModel) -> Result<Index> {
        let paths: Vec<_> = self.keys.iter().map(|(path, _)| path()).collect();
        let (mut keys, mut options, mut weights) = (Document::new(), Document::new(), Document::new());
        if let Some(tenant) = model.role(Role::Tenant).filter(|_| self.unique) {
            keys.insert(tenant.dotted(), 1);
        }
        for (path, (_, kind)) in paths.iter().zip(self.keys) {
            if path.declared_prefix() != path.dotted() || model.shape.bucket.is_some() {
                return refuse(
                    model.shape,
                    path,
                    "the values of a map and the events of a bucket cannot be indexed by field",
                );
            }
            match kind {
                IndexKey::Ascending => keys.insert(path.dotted(), 1),
                IndexKey::Descending => keys.insert(path.dotted(), -1),
                IndexKey::Sphere => keys.insert(path.dotted(), "2dsphere"),
                IndexKey::Hashed => keys.insert(path.dotted(), "hashed"),
                IndexKey::Wildcard => keys.insert(crate::query::compile::join(&path.dotted(), "$**"), 1),
                IndexKey::Text { weight } => {
                    // A collection has one text index, which must also find the documents of other versions.
                    let versions = &model.shape.versions;
                    for version in versions.known() {
                        if let Origin::At(stored) = versions.origin(&path.dotted(), version) {
                            weights.insert(&stored, weight);
                            keys.insert(stored, "text");
                        }
                    }
                    None
                }
            };
        }
        let mut partial = Match::of(&self.partial.map_or(Condition::ALWAYS, |partial| partial()))?;
        if !self.sparse {
            let mut variants: Vec<_> = paths.iter().map(super::variants::of_own_variants).collect();
            variants.dedup();
            partial = partial.and(Match::all(variants));
        }
        if self.unique {
            options.insert("unique", true);
            if !self.sparse {
                partial = partial.and(counted_for_uniqueness(model, &paths));
            }
        }
        if let Some(seconds) = self.ttl_seconds {
            if !paths[0].shape().is_like(Shape::Instant) {
                return refuse(model.shape, &paths[0], "`ttl` needs a field that is stored as a date");
            }
            options.insert("expireAfterSeconds", seconds);
        }
        let mut option = |name: &str, value: Option<Bson>| options.extend(value.map(|value| (name.to_owned(), value)));
        option("sparse", self.sparse.then_some(true.into()));
        option("partialFilterExpression", (partial != Match::TRUE).then(|| partial.render().into()));
        option(
            "collation",
            self.collation.map(|(locale, strength)| doc! { "locale": locale, "strength": strength }.into()),
        );
        // By default the server takes any field called `language` for the text's language, and refuses unknown ones.
        option("language_override", (!weights.is_empty()).then(|| LANGUAGE_KEY.into()));
        option("weights", (!weights.is_empty()).then(|| weights.into()));
        let mut index = Index::new(keys, options);
        if let Some(name) = self.name {
            index.name = name.to_owned();
        }
        Ok(index)
    }
}

/// `None` equals nothing, and a soft-deleted document no longer holds its values.
fn counted_for_uniqueness(model: &LinkedModel, paths: &[Path]) -> Match {
    let absent = paths.iter().filter(|path| may_be_unstored(model, path));
    let live = model.role(Role::DeletedAt).map(|deleted| Match::op(&deleted.dotted(), "$eq", Bson::Null));
    Match::all(absent.map(has_value).chain(live))
}

/// The index would take every document that lacks the key for one with the same value, null.
pub(super) fn may_be_unstored(model: &LinkedModel, path: &Path) -> bool {
    let versions = &model.shape.versions;
    let has_stand_in =
        |step: &Step| matches!(step, Step::Field(field) if field.default.is_some() || !field.aliases.is_empty());
    model.shape.key.is_some()
        || path.may_be_absent()
        || path.shape().may_be_array()
        || path.steps.iter().any(has_stand_in)
        || versions.changes(&path.dotted())
}

/// As a range where there is one, since the planner knows that an equality lies in a range, and not that it has a `$type`.
fn has_value(path: &Path) -> Match {
    let key = path.dotted();
    let shape = match path.shape().required() {
        Shape::List { item, .. } => item().required(),
        other => other,
    };
    let least: Bson = match shape {
        Shape::Scalar(Tag::STRING) | Shape::Char => "".into(),
        Shape::Enum(_) if shape.is_plain_scalar() => "".into(),
        Shape::Integer { .. } | Shape::Float { .. } | Shape::Decimal => f64::NEG_INFINITY.into(),
        Shape::Scalar(Tag::DATE) | Shape::Instant => bson::DateTime::MIN.into(),
        Shape::Scalar(Tag::OBJECT_ID | Tag::BOOL | Tag::BINARY | Tag::TIMESTAMP) | Shape::Uuid => shape.zero(),
        _ => {
            let types = ["double", "int", "long", "decimal", "string", "object", "binData", "objectId", "bool", "date"];
            return Match::op(&key, "$type", types.to_vec());
        }
    };
    let mut gaps = path.shape().sentinels();
    gaps.retain(|sentinel| order::rank(sentinel) == order::rank(&least));
    gaps.sort_by(order::compare);
    let (mut ranges, mut from) = (Vec::new(), Match::op(&key, "$gte", least.clone()));
    for gap in gaps {
        let below = std::mem::replace(&mut from, Match::op(&key, "$gt", gap.clone()));
        ranges.extend((gap != least).then(|| below.and(Match::op(&key, "$lt", gap))));
    }
    Match::any(ranges).or(from)
}

pub(super) fn add_implied(models: &mut [LinkedModel], derivations: &[Derivation]) -> Result<()> {
    let keys = |paths: &[(&Path, bool)]| {
        paths.iter().map(|(path, descending)| (path.dotted(), Bson::from(if *descending { -1 } else { 1 }))).collect()
    };
    let mut wanted: Vec<(usize, &Path, Document)> = Vec::new();
    for derivation in derivations {
        let (by, order): (_, Vec<_>) = match derivation {
            Derivation::Function(_) => continue,
            Derivation::Relation(relation) => {
                let target = &mut models[relation.target];
                if relation.key.dotted() != "_id" {
                    make_unique(target, &relation.key);
                }
                if relation.on_delete != OnDelete::Keep || relation.follows() {
                    forbid_expiry(target, "documents that others refer to")?;
                    wanted.push((relation.child, &relation.ids, keys(&[(&relation.ids, false)])));
                }
                continue;
            }
            Derivation::Total(total) => {
                let extreme = matches!(total.operation, Operation::Min | Operation::Max);
                (
                    &total.children.by,
                    total
                        .value
                        .iter()
                        .filter(|value| extreme && !value.fans_out())
                        .map(|value| (value, false))
                        .collect(),
                )
            }
            Derivation::Subset(subset) => {
                (&subset.children.by, subset.sort.iter().map(|(path, descending)| (path, *descending)).collect())
            }
        };
        forbid_expiry(&models[by.child], "documents that a total or a subset is made from")?;
        let mut index: Document = keys(&[&[(&by.ids, false)], &order[..]].concat());
        if matches!(derivation, Derivation::Subset(_)) {
            index.entry("_id".to_owned()).or_insert(1.into());
        }
        wanted.push((by.child, &by.ids, index));
    }
    wanted.sort_by_key(|(_, _, keys)| std::cmp::Reverse(keys.len()));
    for (model, ids, keys) in wanted {
        let in_map = ids.steps.iter().any(|step| matches!(step, Step::Values { .. }));
        if !in_map && ids.dotted() != "_id" {
            models[model].ensure_index(keys);
        }
    }
    models.iter_mut().try_for_each(add_own)
}

/// A key that references name must not name two documents. An index that merely contains it does not see to that.
fn make_unique(model: &mut LinkedModel, key: &Path) {
    let keys: Document =
        model.role(Role::Tenant).into_iter().chain([key]).map(|path| (path.dotted(), 1.into())).collect();
    let mut options = doc! { "unique": true };
    if may_be_unstored(model, key) {
        options.insert("partialFilterExpression", has_value(key).render());
    }
    let suffices = |index: &Index| {
        let partial = index.options.get("partialFilterExpression");
        index.options.contains_key("unique")
            && index.keys.keys().all(|own| keys.contains_key(own))
            && partial.is_none_or(|partial| options.get("partialFilterExpression") == Some(partial))
    };
    if !model.indexes.iter().any(suffices) {
        let mut index = Index::new(keys, options);
        if model.indexes.iter().any(|other| other.name == index.name) {
            index.name.push_str("_unique");
        }
        model.indexes.push(index);
    }
}

fn add_own(model: &mut LinkedModel) -> Result<()> {
    if model.tree.is_some() {
        forbid_expiry(model, "the nodes of a tree")?;
    }
    let has_attributes = |(path, declared): &(&Path, &Declaration)| {
        matches!(declared, Declaration::Attributes) && path.declared_prefix() == path.dotted()
    };
    let attributes = model.declarations().filter(has_attributes).map(|(path, _)| {
        [ATTRIBUTE_KEY, ATTRIBUTE_VALUE].into_iter().map(|key| (format!("{}.{key}", path.dotted()), 1.into())).collect()
    });
    let links = model.tree.iter().flat_map(|tree| tree.links()).map(|link| doc! { link.dotted(): 1 });
    let claims = model.shape.queue.iter().flat_map(|queue| queue.index_keys(model));
    for keys in attributes.chain(links).chain(claims).collect::<Vec<Document>>() {
        model.ensure_index(keys);
    }
    if let Some(bucket) = &model.shape.bucket {
        model.indexes = bucket.indexes(model);
    } else if model.shape.versions.known().count() > 1 {
        model.indexes.push(Index::new(doc! { model.shape.versions.key: 1 }, Document::new()));
    }
    Ok(())
}

impl LinkedModel {
    /// Whether the text index finds a document of `version` by the words that it reads as.
    pub(crate) fn is_searchable(&self, version: u32) -> bool {
        let mut texts = self
            .shape
            .indexes
            .iter()
            .flat_map(|index| index.keys)
            .filter(|(_, kind)| matches!(kind, IndexKey::Text { .. }));
        texts.all(|(path, _)| self.shape.versions.origin(&path().dotted(), version) != Origin::Produced)
    }

    fn ensure_index(&mut self, keys: Document) {
        if !self.indexes.iter().any(|index| index.serves(&keys)) {
            let mut index = Index::new(keys, Document::new());
            if self.indexes.iter().any(|other| other.name == index.name) {
                index.name.push_str("_all");
            }
            self.indexes.push(index);
        }
    }
}

fn forbid_expiry(model: &LinkedModel, what: &str) -> Result<()> {
    if model.shape.capped.is_some() {
        return refuse(
            model.shape,
            &model.root,
            format!("a capped collection would delete {what} without telling the rules"),
        );
    }
    match model.shape.indexes.iter().find(|index| index.ttl_seconds.is_some()) {
        Some(index) => refuse(
            model.shape,
            &(index.keys[0].0)(),
            format!(
                "a TTL index would delete {what} without telling the rules; delete them with `delete_many` instead"
            ),
        ),
        None => Ok(()),
    }
}
