//! The links of a `#[tree]`, and how to read them from a document.
//!
//! One link is the truth: the parent's id, or else the last of the ancestors or of the path, or else the lists of
//! children. The others follow from it.

use super::{
    Shape,
    declaration::{Declaration, Role, TreeLink},
    link::{LinkedModel, refuse},
};
use crate::{
    Result,
    bson::{Bson, doc},
    codec::map_key,
    key::segment::{escape, unescape},
    query::{
        Condition, Path, Step,
        compile::expression,
        condition::{Comparison, Node, Test},
    },
};

#[derive(Clone)]
pub(crate) struct TreeShape {
    pub id: Path,
    pub parent: Option<Path>,
    pub children: Option<Path>,
    pub ancestors: Option<Path>,
    pub path: Option<Path>,
    /// Whether a node may have several parents.
    pub is_graph: bool,
}

fn items(list: &Path, node: &Bson) -> Vec<Bson> {
    if let Bson::Array(items) = list.natural(node) { items } else { Vec::new() }
}

/// The list holds one of `ids`.
pub(crate) fn holds_any(list: &Path, ids: Vec<Bson>) -> Condition {
    let Shape::List { item, .. } = list.shape() else { return Condition::any([]) };
    Condition::through(&list.join(Step::Each { item, filter: None }), |id| Condition::one_of(id, ids))
}

impl TreeShape {
    pub(super) fn link(model: &LinkedModel) -> Result<Option<Self>> {
        let find = |wanted: TreeLink| {
            model.declarations().find_map(|(path, declared)| match declared {
                Declaration::Tree { link, is_graph } if *link == wanted => Some((path.clone(), *is_graph)),
                _ => None,
            })
        };
        let [parent, children, ancestors, path] =
            [TreeLink::Parent, TreeLink::Children, TreeLink::Ancestors, TreeLink::Path]
                .map(|link| find(link).map(|(path, _)| path));
        let is_graph = find(TreeLink::Children).is_some_and(|(_, is_graph)| is_graph);
        let tree = Self { id: model.id.clone(), parent, children, ancestors, path, is_graph };
        let Some(link) = tree.links().next() else { return Ok(None) };
        let problem = match () {
            _ if tree.links().any(|link| link.steps.len() > 1) || model.shape.bucket.is_some() => {
                "a tree's links belong on the fields of a model with an id"
            }
            _ if model.role(Role::DeletedAt).is_some() => {
                "a hidden node would cut off its subtree; remove `deleted_at`"
            }
            _ if tree.path.is_some() && map_key::print(tree.id_shape().zero()).is_err() => {
                "a path needs ids that are text, integers, ObjectIds or UUIDs"
            }
            _ => return Ok(Some(tree)),
        };
        refuse(model.shape, link, problem)
    }

    pub fn links(&self) -> impl Iterator<Item = &Path> {
        [&self.parent, &self.ancestors, &self.path, &self.children].into_iter().flatten()
    }

    /// Whether a node names its parent, and is not only named by it.
    pub fn points_up(&self) -> bool {
        self.parent.is_some() || self.has_lineage()
    }

    pub fn has_lineage(&self) -> bool {
        self.ancestors.is_some() || self.path.is_some()
    }

    fn id_shape(&self) -> Shape {
        match self.id.shape().required() {
            Shape::Spelled(spelling) => spelling.natural_shape(),
            other => other,
        }
    }

    pub fn id_of(&self, node: &Bson) -> Bson {
        self.id.natural(node)
    }

    pub fn parent_of(&self, node: &Bson) -> Option<Bson> {
        match &self.parent {
            Some(parent) => Some(parent.natural(node)).filter(|id| *id != Bson::Null),
            None => self.lineage_of(node).pop(),
        }
    }

    pub fn children_of(&self, node: &Bson) -> Vec<Bson> {
        self.children.as_ref().map_or_else(Vec::new, |list| items(list, node))
    }

    /// The stored ids of the ancestors, the root first.
    pub fn lineage_of(&self, node: &Bson) -> Vec<Bson> {
        if let Some(ancestors) = &self.ancestors {
            return items(ancestors, node);
        }
        let text = self.path.as_ref().map(|path| path.natural(node)).unwrap_or_default();
        // What is no id stays text, and is reported as a parent that is missing.
        let id =
            |part: &str| unescape(part).and_then(|id| map_key::parse(self.id_shape(), &id).ok()).unwrap_or(part.into());
        text.as_str().unwrap_or_default().split_terminator(',').skip(1).map(id).collect()
    }

    /// `,a,b,`.
    pub fn path_text(ids: &[Bson]) -> String {
        let part =
            |id: &Bson| escape(&map_key::print(id.clone()).unwrap_or_default(), |c| matches!(c, ',' | '\0')) + ",";
        [",".to_owned()].into_iter().chain(ids.iter().map(part)).collect()
    }

    /// What the fields of lineage hold under these ancestors.
    pub fn lineage_fields(&self, ids: &[Bson]) -> impl Iterator<Item = (&Path, Bson)> {
        let ancestors = self.ancestors.as_ref().map(|field| (field, ids.to_vec().into()));
        ancestors.into_iter().chain(self.path.as_ref().map(|field| (field, Self::path_text(ids).into())))
    }

    /// The link that is the truth, and what it holds under `parent`. The rule completes a lineage.
    pub fn link_to(&self, parent: Option<Bson>) -> Option<(&Path, Bson)> {
        match &self.parent {
            Some(field) => Some((field, parent.unwrap_or_default())),
            None => self.lineage_fields(parent.as_slice()).next(),
        }
    }

    pub fn has_only_path(&self) -> bool {
        self.parent.is_none() && self.ancestors.is_none()
    }

    /// The path that the children of `node` have.
    fn path_below(&self, path: &Path, node: &Bson) -> String {
        format!("{}{}", path.natural(node).as_str().unwrap_or(","), &Self::path_text(&[self.id_of(node)])[1..])
    }

    /// What an index knows the children of `node` by.
    pub fn anchor_of(&self, node: &Bson) -> Bson {
        match &self.path {
            Some(path) if self.has_only_path() => self.path_below(path, node).into(),
            _ => self.id_of(node),
        }
    }

    /// The children of the nodes with these anchors.
    pub fn directly_below(&self, anchors: Vec<Bson>) -> Condition {
        match (&self.parent, &self.ancestors, &self.path) {
            (Some(field), ..) | (None, None, Some(field)) => Condition::one_of(field, anchors),
            (None, Some(list), _) => {
                let stored: Vec<_> = anchors.iter().flat_map(|id| list.shape().children()[0].spellings(id)).collect();
                let last = doc! { "$last": expression::value(list, &expression::root()) };
                let is_last = doc! { "$expr": { "$in": [last, expression::literal(stored)] } };
                holds_any(list, anchors).and(Condition(Node::Raw(is_last)))
            }
            (None, None, None) => Condition::any([]),
        }
    }

    /// All descendants of `node`, if one query can find them.
    pub fn anywhere_below(&self, node: &Bson) -> Option<Condition> {
        let Some(path) = &self.path else { return Some(holds_any(self.ancestors.as_ref()?, vec![self.id_of(node)])) };
        let from = self.path_below(path, node);
        let until = format!("{}-", &from[..from.len() - 1]);
        Some(Condition::range(path, Comparison::Gte, from.into()).and(Condition::range(
            path,
            Comparison::Lt,
            until.into(),
        )))
    }

    /// The nodes without a parent, if they say so themselves.
    pub fn is_root(&self) -> Option<Condition> {
        let (link, at_root) = self.link_to(None)?;
        Some(Condition::equals(link, at_root).or(Condition::test(link, Test::IsSome).negated()))
    }
}
