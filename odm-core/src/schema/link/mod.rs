//! Resolves the declarations of all models against each other, and refuses what cannot be kept true.

mod dependencies;
mod rules;

use std::any::TypeId;

pub(crate) use rules::{Children, Derivation, Function, Relation, Subset, Total};

use super::{
    FieldShape, Shape,
    constraint::{self, Constraint},
    declaration::{Declaration, Role},
    index::{self, Index},
    kinds,
    model::ModelShape,
    outlier::{self, Outlier},
    pattern::Pattern,
    tree::TreeShape,
    version::Change,
};
use crate::{
    Error, Result,
    query::{Path, Step},
};

/// The `_id` of a model that leaves it to the library.
static UNDECLARED_ID: FieldShape =
    FieldShape { name: "_id", key: "_id", shape: || Shape::Scalar(crate::codec::Tag::OBJECT_ID), ..FieldShape::PLAIN };

pub(crate) struct Linked {
    pub models: Vec<LinkedModel>,
    /// Each comes after those that fill its inputs in the same document.
    pub derivations: Vec<Derivation>,
}

pub(crate) struct LinkedModel {
    /// The model's position in [`Linked::models`].
    pub index: usize,
    pub shape: &'static ModelShape,
    pub collection: String,
    pub root: Path,
    pub id: Path,
    pub indexes: Vec<Index>,
    pub shard_key: Vec<Path>,
    /// Every field that declares something, through arrays, maps and variants.
    pub declared: Vec<Path>,
    /// Whether constraints also stand where `declared` has no path for them, as inside a recursive type.
    pub has_unlisted_constraints: bool,
    /// Whether storing a value can change it, as rounding a date does.
    pub lossy: bool,
    pub tree: Option<TreeShape>,
    pub outliers: Vec<Outlier>,
    /// Matches the ids of a model with `#[key]`.
    pub kind: Option<Pattern>,
    /// The models in the same collection, this one among them, in the order of their kinds.
    pub sharing: Vec<usize>,
    roles: Vec<(Role, Path)>,
}

pub(super) fn refuse<T>(model: &ModelShape, path: &Path, why: impl std::fmt::Display) -> Result<T> {
    let names: Vec<_> = path
        .steps
        .iter()
        .filter_map(|step| if let Step::Field(field) = step { Some(field.name) } else { None })
        .collect();
    Err(Error::Schema(format!("`{}`: {why}", [&[model.name], &names[..]].concat().join("."))))
}

impl Linked {
    pub fn new(shapes: &[&'static ModelShape]) -> Result<Self> {
        let mut models: Vec<_> =
            shapes.iter().enumerate().map(|(index, shape)| LinkedModel::new(index, shape)).collect::<Result<_>>()?;
        let overflows = outlier::link(&mut models)?;
        kinds::link(&mut models)?;
        let derivations = dependencies::ordered([rules::link(&models)?, overflows].concat(), &models)?;
        index::add_implied(&mut models, &derivations)?;
        kinds::check_indexes(&models)?;
        models.iter_mut().try_for_each(LinkedModel::link_shard_key)?;
        Ok(Self { models, derivations })
    }
}

impl LinkedModel {
    pub(super) fn new(index: usize, shape: &'static ModelShape) -> Result<Self> {
        let root = Path::root(shape.shape);
        let collection = (shape.collection)();
        if collection.is_empty() || collection.contains(['$', '\0']) || collection.starts_with("system.") {
            return refuse(
                shape,
                &root,
                "a collection's name is not empty, has no `$` and does not begin with `system.`",
            );
        }
        let mut survey = Survey { model: shape, enclosing: Vec::new(), declared: Vec::new(), unlisted: false };
        survey.visit(&root)?;
        let role = |path: &Path| {
            let role = path
                .field()?
                .declared
                .iter()
                .find_map(|declared| if let Declaration::Role(role) = declared { Some(*role) } else { None });
            Some((role?, path.clone()))
        };
        let roles: Vec<_> = survey.declared.iter().filter_map(role).collect();
        let mut model = Self {
            index,
            shape,
            collection,
            id: root.id(),
            lossy: shape.skips_fields
                || root.shape().contains(|shape| matches!(shape, Shape::Instant | Shape::Opaque { .. })),
            root,
            indexes: Vec::new(),
            shard_key: shape.shard_key.iter().map(|(path, _)| path()).collect(),
            declared: survey.declared,
            has_unlisted_constraints: survey.unlisted,
            tree: None,
            outliers: Vec::new(),
            kind: None,
            sharing: vec![index],
            roles,
        };
        super::variants::check(&model)?;
        model.tree = TreeShape::link(&model)?;
        shape.queue.iter().try_for_each(|queue| queue.check(&model))?;
        model.check_roles()?;
        model.check_removals()?;
        shape.bucket.iter().try_for_each(|bucket| bucket.check(&model))?;
        model.indexes = shape.indexes.iter().map(|declared| declared.link(&model)).collect::<Result<_>>()?;
        Ok(model)
    }

    #[inline]
    pub fn role(&self, role: Role) -> Option<&Path> {
        self.roles.iter().find(|(own, _)| *own == role).map(|(_, path)| path)
    }

    /// Each declaration, with the path of its field.
    pub fn declarations(&self) -> impl Iterator<Item = (&Path, &'static Declaration)> {
        self.declared.iter().flat_map(|path| {
            path.field().into_iter().flat_map(|field| field.declared).map(move |declared| (path, declared))
        })
    }

    /// This release has to read the documents of the next, which no longer have what its step removes.
    fn check_removals(&self) -> Result<()> {
        let versions = &self.shape.versions;
        for step in versions.steps.iter().filter(|step| step.to > versions.current) {
            let Change::Remove(removed) = step.change else { continue };
            let removed = crate::query::compile::join(step.each.unwrap_or_default(), removed);
            let Some(path) = self.outline().into_iter().find(|path| path.dotted() == removed) else { continue };
            let remedy = match path.field() {
                Some(field) if field.is_owned() => "which this release would still write; remove its attribute",
                Some(field) if !field.may_be_missing() => "so make it an `Option` or give it a default",
                _ => continue,
            };
            return refuse(self.shape, &path, format!("is removed in version {}, {remedy}", step.to));
        }
        Ok(())
    }

    fn check_roles(&self) -> Result<()> {
        for (role, path) in &self.roles {
            let is_date = path.shape().is_like(Shape::Instant);
            let problem = match role {
                _ if path.steps.len() > 1 => "this attribute belongs on a field of the model itself",
                Role::CreatedAt | Role::UpdatedAt if !is_date => "a timestamp must be stored as a date",
                Role::DeletedAt if !is_date || !path.shape().is_optional() => {
                    "`deleted_at` must be an `Option` of a date"
                }
                Role::Revision if !matches!(path.shape(), Shape::Integer { .. }) => "a revision must be an integer",
                Role::Tenant if path.shape().is_optional() || path.shape().may_be_array() => {
                    "a tenant must be one required value"
                }
                _ => continue,
            };
            return refuse(self.shape, path, problem);
        }
        Ok(())
    }
}

impl Path {
    /// The `_id` of the model at this path. The variants of an enum each declare it.
    pub(crate) fn id(&self) -> Path {
        let holder = match self.shape() {
            Shape::Enum(shape) => shape.variants.first().map_or(Shape::Any, |variant| variant.content_shape()),
            other => other,
        };
        self.join(Step::Field(fields_of(holder).iter().find(|field| field.key == "_id").unwrap_or(&UNDECLARED_ID)))
    }
}

pub(crate) fn fields_of(shape: Shape) -> &'static [FieldShape] {
    match shape.required() {
        Shape::Struct(shape) => shape.fields,
        _ => &[],
    }
}

/// The keys that a struct claims in its document, with those of the structs flattened into it.
fn own_keys(shape: Shape) -> Vec<&'static str> {
    let keys = |field: &FieldShape| if field.flatten { own_keys((field.shape)()) } else { field.keys().collect() };
    fields_of(shape).iter().flat_map(keys).collect()
}

/// Walks a model's shape for the fields that declare something.
struct Survey {
    model: &'static ModelShape,
    enclosing: Vec<TypeId>,
    declared: Vec<Path>,
    unlisted: bool,
}

impl Survey {
    fn visit(&mut self, path: &Path) -> Result<()> {
        let shape = path.shape().required();
        let declares = |test: fn(&Declaration) -> bool| {
            shape.contains(|inner| fields_of(inner).iter().any(|field| field.declared.iter().any(test)))
        };
        let mut keys = own_keys(shape);
        keys.sort_unstable();
        if let Some(twice) = keys.windows(2).find(|pair| pair[0] == pair[1]) {
            return refuse(self.model, path, format!("two fields are stored as `{}`; rename one", twice[0]));
        }
        if !path.steps.is_empty() && !declares(|_| true) {
            return Ok(());
        }
        if matches!(shape, Shape::Tuple(_)) || shape.type_id().is_some_and(|id| self.enclosing.contains(&id)) {
            self.unlisted = true;
            return match declares(|declared| !matches!(declared, Declaration::Constraint(_))) {
                true => {
                    refuse(self.model, path, "patterns cannot be kept inside a tuple or a type that contains itself")
                }
                false => Ok(()),
            };
        }

        let depth = self.enclosing.len();
        self.enclosing.extend(shape.type_id());
        for step in shape.steps() {
            let path = path.join(step);
            if let Some(field) = path.field().filter(|field| !field.declared.is_empty()) {
                field.declared.iter().try_for_each(|declared| self.check(&path, declared))?;
                self.declared.push(path.clone());
            }
            self.visit(&path)?;
        }
        self.enclosing.truncate(depth);
        Ok(())
    }

    fn check(&self, path: &Path, declared: &Declaration) -> Result<()> {
        match declared {
            Declaration::Constraint(Constraint::Pattern(source)) => {
                constraint::compiled(source).map(drop).or_else(|error| refuse(self.model, path, error))
            }
            Declaration::Owned { has_placeholder } if !has_placeholder() => refuse(
                self.model,
                path,
                "the library fills this field, and builders need a value for it meanwhile; add `#[odm(placeholder = ..)]`",
            ),
            _ => Ok(()),
        }
    }
}
