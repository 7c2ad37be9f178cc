//! References and derived fields, with their models and paths resolved.

use super::{LinkedModel, fields_of, refuse};
use crate::{
    Result,
    query::{Condition, Path, Step},
    schema::{
        FieldShape, Shape,
        declaration::{self, Declaration, ModelFn, OnDelete, Operation},
    },
};

#[derive(Clone)]
pub(crate) enum Derivation {
    Relation(Relation),
    Function(Function),
    Total(Total),
    Subset(Subset),
}

#[derive(Clone)]
pub(crate) struct Relation {
    pub child: usize,
    pub target: usize,
    /// The field that declares the reference.
    pub field: Path,
    /// Each reference that the field holds.
    pub slots: Path,
    /// The id in each of them.
    pub ids: Path,
    /// The target's field that the ids name.
    pub key: Path,
    pub on_delete: OnDelete,
    pub mirror: Option<Path>,
    pub copies: Vec<Copied>,
}

#[derive(Clone)]
pub(crate) struct Copied {
    /// The sibling of the reference that holds the copy.
    pub field: &'static FieldShape,
    pub source: Path,
    pub frozen: bool,
}

#[derive(Clone)]
pub(crate) struct Function {
    pub model: usize,
    pub field: Path,
    pub inputs: Vec<&'static FieldShape>,
    pub declared: &'static declaration::Function,
}

#[derive(Clone)]
pub(crate) struct Children {
    pub parent: usize,
    /// The parent's field that is derived from them.
    pub field: Path,
    pub by: Relation,
    pub when: Condition,
}

#[derive(Clone)]
pub(crate) struct Total {
    pub children: Children,
    pub operation: Operation,
    pub value: Option<Path>,
}

#[derive(Clone)]
pub(crate) struct Subset {
    pub children: Children,
    pub sort: Vec<(Path, bool)>,
    pub max: usize,
    /// Each field of an element, and the child's field that it shows.
    pub projection: Vec<(&'static FieldShape, Path)>,
}

impl Relation {
    pub fn follows(&self) -> bool {
        self.copies.iter().any(|copy| !copy.frozen)
    }

    /// The path of a copy in every struct that holds the reference.
    pub fn copy_path(&self, copy: &Copied) -> Path {
        self.field.parent().join(Step::Field(copy.field))
    }
}

pub(super) fn link(models: &[LinkedModel]) -> Result<Vec<Derivation>> {
    let mut linker = Linker { models, relations: Vec::new() };
    for model in models {
        for (path, declared) in model.declarations() {
            if let Declaration::Reference(reference) = declared {
                let relation = linker.relation(model, path, reference)?;
                linker.relations.push(relation);
            }
        }
    }
    linker.pair_mirrors()?;
    let mut derived = Vec::new();
    for model in models {
        for (path, declared) in model.declarations() {
            derived.push(match declared {
                Declaration::Function(declared) => {
                    let siblings = fields_of(path.parent().shape());
                    let inputs = declared.inputs.iter().map(|input| &siblings[*input]).collect();
                    Derivation::Function(Function { model: model.index, field: path.clone(), inputs, declared })
                }
                Declaration::Total(total) => Derivation::Total(linker.total(model, path, total)?),
                Declaration::Subset(subset) => Derivation::Subset(linker.subset(model, path, subset)?),
                _ => continue,
            });
            if model.shape.bucket.is_some() {
                return refuse(model.shape, path, "the events of a bucket cannot have computed fields");
            }
        }
    }
    Ok(linker.relations.into_iter().map(Derivation::Relation).chain(derived).collect())
}

struct Linker<'a> {
    models: &'a [LinkedModel],
    relations: Vec<Relation>,
}

impl<'a> Linker<'a> {
    fn model(&self, wanted: ModelFn, user: &LinkedModel, path: &Path) -> Result<&'a LinkedModel> {
        let name = wanted().name;
        match self.models.iter().find(|model| model.shape.type_id == wanted().type_id) {
            Some(model) if model.shape.bucket.is_none() && user.shape.bucket.is_none() => Ok(model),
            Some(_) => {
                refuse(user.shape, path, "the events of a bucket take no part in references or totals; use a bare `Id`")
            }
            None => refuse(user.shape, path, format!("needs `{name}`; add it to `schema![..]`")),
        }
    }

    fn relation(&self, child: &LinkedModel, field: &Path, declared: &declaration::Reference) -> Result<Relation> {
        let target = self.model(declared.target, child, field)?;
        let mut relation =
            bare(child, field, target, declared.to.map_or(target.id.clone(), |to| to()), declared.on_delete)?;
        if relation.key.dotted() != "_id" && target.role(declaration::Role::DeletedAt).is_some() {
            return refuse(
                child.shape,
                field,
                "a soft-deleted target gives up its other keys, so `to` could name two documents; refer to its id",
            );
        }
        let has_tenant = |model: &LinkedModel| model.role(declaration::Role::Tenant).is_some();
        if relation.key.dotted() != "_id" && has_tenant(target) && !has_tenant(child) {
            return refuse(
                child.shape,
                field,
                "each tenant has its own keys, so `to` could name two documents; refer to the id, or give this model a tenant",
            );
        }
        relation.mirror = declared.mirror.map(|mirror| mirror());
        for copy in declared.copies {
            let (sibling, source) = (&fields_of(field.parent().shape())[copy.field], (copy.source)());
            let problem = match (sibling.shape)() {
                shape if !shape.is_like(source.shape()) => "is stored in a form that its source's value does not have",
                _ if relation.slots.steps.len() > field.steps.len() => {
                    "would have many sources; hold a `Vec` of a struct with the id and its copies"
                }
                shape if (source.may_be_absent() || field.shape().is_optional()) && !shape.is_optional() => {
                    "must be an `Option`, as its source or the reference may be `None`"
                }
                _ => "",
            };
            if !problem.is_empty() {
                return refuse(child.shape, field, format!("the copy `{}` {problem}", sibling.name));
            }
            relation.copies.push(Copied { field: sibling, source, frozen: copy.frozen });
        }
        let removable = relation.slots.shape().is_optional() || relation.slots.steps.len() > field.steps.len();
        if declared.on_delete == OnDelete::Unset && !removable {
            return refuse(child.shape, field, "`on_delete = unset` needs an `Option` or a collection of ids");
        }
        Ok(relation)
    }

    /// A mirror that only one side declares is declared for the other too.
    fn pair_mirrors(&mut self) -> Result<()> {
        for relation in self.relations.clone() {
            let Some(mirror) = &relation.mirror else { continue };
            let (child, target) = (&self.models[relation.child], &self.models[relation.target]);
            let is_list = |path: &Path| {
                !path.may_be_absent() && matches!(path.shape(), Shape::List { item, .. } if item().type_id().is_none())
            };
            if !is_list(&relation.field) || !is_list(mirror) || relation.key.dotted() != "_id" {
                return refuse(child.shape, &relation.field, "both sides of a `mirror` must be plain lists of ids");
            }
            let back = match self.find(target, mirror) {
                Some(back) => back,
                None => self.add(bare(target, mirror, child, child.id.clone(), OnDelete::Unset)?),
            };
            let back = &mut self.relations[back];
            if back.mirror.get_or_insert(relation.field.clone()).dotted() != relation.field.dotted()
                || back.target != relation.child
            {
                return refuse(child.shape, &relation.field, "its `mirror` mirrors another field");
            }
        }
        Ok(())
    }

    fn find(&self, model: &LinkedModel, field: &Path) -> Option<usize> {
        self.relations
            .iter()
            .position(|relation| relation.child == model.index && relation.field.dotted() == field.dotted())
    }

    fn add(&mut self, relation: Relation) -> usize {
        self.relations.push(relation);
        self.relations.len() - 1
    }

    fn children(&mut self, parent: &LinkedModel, field: &Path, declared: &declaration::Children) -> Result<Children> {
        let (child, by) = (self.model(declared.model, parent, field)?, (declared.by)());
        // A total over a bare id still has to know that the parent exists.
        let by = match self.find(child, &by) {
            Some(known) => known,
            None => self.add(bare(child, &by, parent, parent.id.clone(), OnDelete::Keep)?),
        };
        let by = self.relations[by].clone();
        let when = declared.when.map_or(Condition::ALWAYS, |when| when());
        when.check_local().or_else(|error| refuse(parent.shape, field, error))?;
        match () {
            _ if field.steps.len() > 1 => {
                refuse(parent.shape, field, "a total or a subset belongs on a field of the model itself")
            }
            _ if by.target != parent.index => refuse(parent.shape, field, "`by` refers to another model"),
            _ => Ok(Children { parent: parent.index, field: field.clone(), by, when }),
        }
    }

    fn total(&mut self, parent: &LinkedModel, field: &Path, declared: &declaration::Total) -> Result<Total> {
        let children = self.children(parent, field, &declared.children)?;
        let value = declared.value.map(|value| value());
        if declared.operation != Operation::Avg
            && value.as_ref().is_some_and(|value| !value.shape().is_like(field.shape()))
        {
            return refuse(parent.shape, field, "is stored in a form that the children's value does not have");
        }
        Ok(Total { children, operation: declared.operation, value })
    }

    fn subset(&mut self, parent: &LinkedModel, field: &Path, declared: &declaration::Subset) -> Result<Subset> {
        let children = self.children(parent, field, &declared.children)?;
        let child = &self.models[children.by.child];
        let shown = match field.shape() {
            Shape::List { item, .. } if matches!(item(), Shape::Struct(_)) => fields_of(item()),
            _ => {
                return refuse(
                    parent.shape,
                    field,
                    "a subset is a `Vec` of a struct that names some of the child's fields",
                );
            }
        };
        let project = |shown: &'static FieldShape| {
            let source = fields_of(child.root.shape()).iter().find(|source| source.name == shown.name);
            let fits = |source: Shape| {
                source.is_like((shown.shape)()) && ((shown.shape)().is_optional() || !source.is_optional())
            };
            match source.filter(|source| fits((source.shape)()) && !shown.flatten) {
                Some(source) => Ok((shown, child.root.join(Step::Field(source)))),
                None => refuse(
                    parent.shape,
                    field,
                    format!("`{}` has no field `{}` of that type", child.shape.name, shown.name),
                ),
            }
        };
        let projection = shown.iter().map(project).collect::<Result<_>>()?;
        let sort = declared.sort.iter().map(|(path, descending)| (path(), *descending)).collect();
        Ok(Subset { children, sort, max: declared.max, projection })
    }
}

fn bare(child: &LinkedModel, field: &Path, target: &LinkedModel, key: Path, on_delete: OnDelete) -> Result<Relation> {
    let mut slots = field.clone();
    loop {
        slots = match slots.shape().required() {
            Shape::List { item, .. } => slots.join(Step::Each { item, filter: None }),
            Shape::Map { value, .. } => slots.join(Step::Values { value }),
            _ => break,
        };
    }
    let db_ref = fields_of(slots.shape()).iter().find(|field| field.key == "$id");
    let ids = db_ref.map_or(slots.clone(), |id| slots.join(Step::Field(id)));
    if !ids.shape().is_like(key.shape()) {
        let why = format!(
            "is stored in another form than the key of `{}`; give both the same `#[odm(..)]` form",
            target.shape.name
        );
        return refuse(child.shape, field, why);
    }
    let field = field.clone();
    Ok(Relation {
        child: child.index,
        target: target.index,
        field,
        slots,
        ids,
        key,
        on_delete,
        mirror: None,
        copies: Vec::new(),
    })
}
