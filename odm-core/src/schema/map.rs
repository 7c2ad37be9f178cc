//! The schema as a picture: what is embedded, referenced, copied and computed.

use std::{any::TypeId, fmt};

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

/// An arrow, from the node that holds a field to the node that the field contains, names or is made from.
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
    /// The field is a total or a subset of the documents that refer to its own.
    Computes,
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
            self.edge(children.parent, children.by.child, MapEdgeKind::Computes, line);
        };
        match derivation {
            Derivation::Function(_) => {}
            Derivation::Total(total) => {
                let value = total.value.as_ref().map(|value| format!(" of {}", names(value))).unwrap_or_default();
                computed(&total.children, format!("{:?}", total.operation).to_lowercase() + &value);
            }
            Derivation::Subset(subset) => computed(&subset.children, format!("the first {}", subset.max)),
            Derivation::Relation(relation) => {
                let holder = self.node(relation.field.parent().shape().required()).unwrap_or(relation.child);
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

/// Text inside a Mermaid label, in which quotes, HTML and Markdown would mean something.
fn escape(text: &str) -> String {
    let chars: Vec<_> = text.chars().collect();
    let is_letter = |at: usize| chars.get(at).is_some_and(|c| c.is_alphanumeric());
    let is_plain = |at: usize| {
        is_letter(at)
            || " ,.()=".contains(chars[at])
            || chars[at] == '_' && is_letter(at.wrapping_sub(1)) && is_letter(at + 1)
    };
    let write = |(at, c): (usize, &char)| if is_plain(at) { c.to_string() } else { format!("#{};", u32::from(*c)) };
    chars.iter().enumerate().map(write).collect()
}

impl MapEdge {
    /// The arrow and its verb. Copies come along a reference, and share its arrow, since labels would overlap.
    fn style(&self) -> (&'static str, &'static str) {
        match self.kind {
            MapEdgeKind::Embeds => ("==>", "embeds"),
            MapEdgeKind::References => ("-->", "references"),
            MapEdgeKind::Copies => ("-->", "copies"),
            MapEdgeKind::Computes => ("-.->", "computes"),
        }
    }
}

impl fmt::Display for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = |lines: &[String]| lines.iter().map(|line| escape(line)).collect::<Vec<_>>().join("<br>");
        writeln!(f, "%%{{init: {{\"flowchart\": {{\"wrappingWidth\": 400, \"nodeSpacing\": 110}}}}}}%%\nflowchart TB")?;
        for (at, node) in self.nodes.iter().enumerate() {
            let (open, close, class) =
                if node.collection.is_some() { ('[', ']', "model") } else { ('(', ')', "embedded") };
            let about: Vec<_> = node.collection.iter().chain(&node.notes).cloned().collect();
            let about = if about.is_empty() { String::new() } else { format!("<br><i>{}</i>", lines(&about)) };
            let label = format!("<b>{}</b>{about}<hr>{}", escape(&node.name), lines(&node.members));
            writeln!(f, "    n{at}{open}\"{label}\"{close}:::{class}")?;
        }
        let arrow = |edge: &MapEdge| (edge.from, edge.style().0, edge.to);
        for (at, edge) in self.edges.iter().enumerate() {
            let is_along = |other: &&MapEdge| arrow(other) == arrow(edge);
            if !self.edges[..at].iter().any(|earlier| is_along(&earlier)) {
                let part = |edge: &MapEdge| format!("<b>{}</b><br>{}", edge.style().1, lines(&edge.lines));
                let label = self.edges.iter().filter(is_along).map(part).collect::<Vec<_>>().join("<br>");
                writeln!(f, "    n{} {}|\"{label}\"| n{}", edge.from, edge.style().0, edge.to)?;
            }
        }
        writeln!(f, "    classDef model fill:#dbeafe,stroke:#1d4ed8,color:#111827")?;
        writeln!(f, "    classDef embedded fill:#f3f4f6,stroke:#6b7280,color:#111827")
    }
}
