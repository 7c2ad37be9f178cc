//! The schema as a picture: what is embedded, referenced, copied and computed.

mod mermaid;

use std::any::TypeId;

use serde::Serialize;

use super::{
    FieldShape, Schema, Shape,
    declaration::Declaration,
    link::{Children, Derivation, LinkedModel, fields_of},
};
use crate::{
    Result,
    query::{Path, Step},
};

/// The models and embedded types of a schema, and how they depend on each other. It prints as a Mermaid flowchart.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Map {
    /// The models in the schema's order, then the types that they embed.
    pub nodes: Vec<MapNode>,
    /// The arrows between them.
    pub edges: Vec<MapEdge>,
}

/// A model, or an embedded type.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct MapNode {
    /// The type's name.
    pub name: String,
    /// The collection, if it is a model.
    pub collection: Option<String>,
    /// The patterns of the type as a whole, in words.
    pub notes: Vec<String>,
    /// Each field or variant, with what the library does to it in brackets.
    pub members: Vec<String>,
}

/// An arrow, from the node that holds a field to the node that the field contains or refers to.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct MapEdge {
    /// A position in [`Map::nodes`].
    pub from: usize,
    /// A position in [`Map::nodes`].
    pub to: usize,
    /// What the arrow means.
    pub kind: MapEdgeKind,
    /// One line for each field.
    pub lines: Vec<String>,
}

/// What an arrow means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MapEdgeKind {
    /// The value is stored inside its holder.
    Embeds,
    /// The field holds the key of a document.
    References,
    /// The field is a copy from that document.
    Copies,
    /// The documents that hold the reference make a total or a subset on its target.
    Feeds,
}

impl Schema {
    /// The schema as a picture. It needs no database.
    pub fn map(&self) -> Result<Map> {
        let linked = self.link()?;
        let mut drawing = Drawing::default();
        for model in &linked.models {
            drawing.add(model.root.shape(), model.shape.name, Some(model));
        }
        for model in &linked.models {
            drawing.contents(model.index, model.root.shape());
            for link in model.tree.iter().flat_map(|tree| tree.links()) {
                drawing.edge(model.index, model.index, MapEdgeKind::References, format!("{} (tree)", names(link)));
            }
            let above = model.shape.key.as_ref().and_then(|key| drawing.node((key.parent?().shape)()));
            above.into_iter().for_each(|above| {
                drawing.edge(model.index, above, MapEdgeKind::References, "id (under its key)".to_owned())
            });
        }
        linked.derivations.iter().for_each(|derivation| drawing.derivation(derivation));
        Ok(drawing.map)
    }
}

#[derive(Default)]
struct Drawing {
    map: Map,
    /// The type of each node.
    types: Vec<Option<TypeId>>,
}

impl Drawing {
    fn add(&mut self, shape: Shape, name: &str, model: Option<&LinkedModel>) -> usize {
        let members = match shape {
            Shape::Enum(shape) => shape.variants.iter().map(|variant| variant.names[0].to_owned()).collect(),
            other => fields_of(other).iter().map(|field| member(field, fields_of(other))).collect(),
        };
        let (collection, notes) = (model.map(|model| model.collection.clone()), model.map(notes).unwrap_or_default());
        self.map.nodes.push(MapNode { name: name.to_owned(), collection, notes, members });
        self.types.push(shape.type_id());
        self.types.len() - 1
    }

    fn node(&self, shape: Shape) -> Option<usize> {
        self.types.iter().position(|own| own.is_some() && *own == shape.type_id())
    }

    fn edge(&mut self, from: usize, to: usize, kind: MapEdgeKind, line: String) {
        match self.map.edges.iter_mut().find(|edge| (edge.from, edge.to, edge.kind) == (from, to, kind)) {
            // A type that two models embed declares its rules twice.
            Some(edge) => edge.lines.extend((!edge.lines.contains(&line)).then_some(line)),
            None => self.map.edges.push(MapEdge { from, to, kind, lines: vec![line] }),
        }
    }

    /// Draws what the type of the node `holder` embeds.
    fn contents(&mut self, holder: usize, shape: Shape) {
        if let Shape::Enum(shape) = shape {
            for variant in shape.variants {
                self.embed(holder, variant.content_shape(), Some(variant.names[0]), variant.names[0].to_owned());
            }
        }
        for field in fields_of(shape) {
            let amount = match ((field.shape)().required(), field.keep_last(), field.bound()) {
                _ if field.flatten => " (flattened)".to_owned(),
                (_, Some(len), _) => format!(" (the last {len})"),
                (_, _, Some(len)) => format!(" (up to {len})"),
                (Shape::List { .. } | Shape::Map { .. }, ..) => " (any number)".to_owned(),
                _ => String::new(),
            };
            // A DBRef is stored as a document, and is drawn as the reference that it is.
            if !field
                .declared
                .iter()
                .any(|declared| matches!(declared, Declaration::Reference(_) | Declaration::Attributes))
            {
                self.embed(holder, (field.shape)(), None, format!("{}{amount}", field.name));
            }
        }
    }

    fn embed(&mut self, holder: usize, shape: Shape, variant: Option<&str>, line: String) {
        let shape = shape.innermost();
        let name = match shape {
            // The fields of a variant have the name of their enum.
            Shape::Struct(own) if own.name == self.map.nodes[holder].name => variant.unwrap_or(own.name),
            Shape::Struct(own) => own.name,
            Shape::Enum(own) if own.variants.iter().any(|variant| variant.content.is_some()) => own.name,
            Shape::Tuple(items) => return items.iter().for_each(|item| self.embed(holder, item(), None, line.clone())),
            _ => return,
        };
        let known = self.node(shape);
        let node = known.unwrap_or_else(|| self.add(shape, name, None));
        self.edge(holder, node, MapEdgeKind::Embeds, line);
        if known.is_none() {
            self.contents(node, shape);
        }
    }

    fn derivation(&mut self, derivation: &Derivation) {
        let mut computed = |children: &Children, how: String| {
            let some = if children.when.paths().is_empty() { "" } else { ", filtered" };
            let line = format!("{} = {how}{some}", names(&children.field));
            self.edge(children.by.child, children.parent, MapEdgeKind::Feeds, line);
        };
        match derivation {
            Derivation::Function(_) => {}
            Derivation::Total(total) => {
                let value = total.value.as_ref().map(|value| format!(" of {}", names(value))).unwrap_or_default();
                computed(&total.children, format!("{:?}", total.operation).to_lowercase() + &value);
            }
            Derivation::Subset(subset) => computed(&subset.children, format!("the first {}", subset.max)),
            Derivation::Relation(relation) => {
                // The side collections of all outliers are of one type.
                let inner =
                    self.node(relation.field.parent().shape().required()).filter(|_| relation.field.steps.len() > 1);
                let holder = inner.unwrap_or(relation.child);
                let mut terms = vec![format!("on delete {:?}", relation.on_delete).to_lowercase()];
                terms.extend((relation.key.dotted() != "_id").then(|| format!("by {}", names(&relation.key))));
                terms.extend(relation.mirror.as_ref().map(|mirror| format!("mirrors {}", names(mirror))));
                let field = relation.field.field().map_or("", |field| field.name);
                self.edge(holder, relation.target, MapEdgeKind::References, format!("{field} ({})", terms.join(", ")));
                for copy in &relation.copies {
                    let frozen = if copy.frozen { ", frozen" } else { "" };
                    let line = format!("{} = {}{frozen}", copy.field.name, names(&copy.source));
                    self.edge(holder, relation.target, MapEdgeKind::Copies, line);
                }
            }
        }
    }
}

/// A path by the names that its fields have in Rust.
fn names(path: &Path) -> String {
    let name = |step: &Step| if let Step::Field(field) = step { Some(field.name) } else { None };
    path.steps.iter().filter_map(name).collect::<Vec<_>>().join(".")
}

/// The patterns of a model as a whole.
fn notes(model: &LinkedModel) -> Vec<String> {
    let shape = model.shape;
    let bucket = shape.bucket.as_ref().map(|bucket| {
        let key: Vec<_> = bucket.key.iter().map(|at| names(&model.root.member(*at))).collect();
        let kind = if bucket.native { "time series".to_owned() } else { format!("buckets of {}", bucket.max) };
        format!("{kind} by {}", key.join(", "))
    });
    let version = (shape.versions.current > 1).then(|| format!("version {}", shape.versions.current));
    let key = shape.key.as_ref().map(|key| format!("kind {}", key.kind));
    let flags = [(shape.capped.is_some(), "capped"), (shape.queue.is_some(), "queue")];
    let flags = flags.into_iter().map(|(is_set, word)| is_set.then(|| word.to_owned()));
    [version, bucket, key].into_iter().chain(flags).flatten().collect()
}

/// A field's name, with what the library does to it.
fn member(field: &FieldShape, siblings: &[FieldShape]) -> String {
    let fills_it = |declared: &Declaration| matches!(declared, Declaration::Reference(reference) if reference.copies.iter().any(|copy| siblings[copy.field].key == field.key));
    let is_copy = || siblings.iter().flat_map(|sibling| sibling.declared).any(fills_it);
    let note = |declared: &Declaration| match declared {
        Declaration::Reference(_) => Some("reference".to_owned()),
        Declaration::Copied => is_copy().then(|| "copy".to_owned()),
        Declaration::Attributes => Some("attributes".to_owned()),
        Declaration::Outlier { max, .. } => Some(format!("outlier past {max}")),
        Declaration::Tree { .. } => Some("tree".to_owned()),
        Declaration::Total(_) => Some("computed".to_owned()),
        Declaration::Subset(_) => Some("subset".to_owned()),
        Declaration::Statistic(statistic) => Some(statistic.name().to_owned()),
        Declaration::Function(function) => {
            let inputs: Vec<_> = function.inputs.iter().map(|at| siblings[*at].name).collect();
            Some(format!("computed from {}", inputs.join(", ")))
        }
        _ => None,
    };
    match field.declared.iter().filter_map(note).collect::<Vec<_>>().as_slice() {
        [] => field.name.to_owned(),
        notes => format!("{} ({})", field.name, notes.join(", ")),
    }
}
