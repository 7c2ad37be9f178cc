//! Where the value at a current path is in a document of another version.

use super::{Change, VersionStep, Versions};
use crate::schema::Shape;

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Origin {
    /// At this stored path.
    At(String),
    /// Nowhere: a step has to run to produce it.
    Produced,
}

/// Whether one dotted path is the other, or inside it.
pub(crate) fn overlaps(left: &str, right: &str) -> bool {
    below(left, right).is_some() || below(right, left).is_some()
}

/// What `path` has beyond `parent`, with its leading dot, if it is `parent` or inside it.
fn below<'a>(path: &'a str, parent: &str) -> Option<&'a str> {
    path.strip_prefix(parent).filter(|rest| rest.is_empty() || rest.starts_with('.') || parent.is_empty())
}

/// The paths that a step's argument or result declares, down to whatever is not a plain struct.
fn leaves(shape: Shape, prefix: &str, found: &mut Vec<String>) {
    match shape {
        Shape::Struct(shape) if prefix.matches('.').count() < 8 => {
            for field in shape.fields {
                match field.flatten {
                    true => leaves((field.shape)(), prefix, found),
                    false => field.keys().for_each(|key| {
                        let path = if prefix.is_empty() { key.to_owned() } else { format!("{prefix}.{key}") };
                        match field.default {
                            Some(_) => found.push(path),
                            None => leaves((field.shape)(), &path, found),
                        }
                    }),
                }
            }
        }
        _ => found.push(prefix.to_owned()),
    }
}

impl VersionStep {
    /// The paths that the step reads, removes or writes.
    pub(crate) fn paths(&self) -> Vec<String> {
        let mut paths = Vec::new();
        match (self.each, &self.change) {
            (_, Change::Nothing) => {}
            (Some(path), _) | (None, &Change::Remove(path)) => paths.push(path.to_owned()),
            (None, Change::Rename { from, to }) => paths.extend([from.to_string(), to.to_string()]),
            (None, Change::Function { forward, back }) => {
                for (old, new) in back.iter().chain([forward]).map(|converter| (converter.shapes)()) {
                    leaves(old, "", &mut paths);
                    leaves(new, "", &mut paths);
                }
            }
        }
        // A whole-struct step names the id, which no step can change.
        paths.retain(|path| below(path, "_id").is_none());
        paths
    }
}

impl Versions {
    /// Where a document of `version` holds what the current version has at `path`.
    pub(crate) fn origin(&self, path: &str, version: u32) -> Origin {
        let mut path = path.to_owned();
        for (step, backwards) in self.route(self.current, version) {
            if let (None, &Change::Rename { from, to }) = (step.each, &step.change) {
                let (here, there) = if backwards { (to, from) } else { (from, to) };
                if let Some(rest) = below(&path, here) {
                    path = format!("{there}{rest}");
                    continue;
                }
            }
            if below(&path, "_id").is_none() && step.paths().iter().any(|changed| overlaps(changed, &path)) {
                return Origin::Produced;
            }
        }
        Origin::At(path)
    }

    /// The latest version up to the current one in which a function changes one of `paths`.
    pub(crate) fn last_function_on(&self, paths: &[String]) -> Option<u32> {
        let changes = |step: &&VersionStep| {
            matches!(step.change, Change::Function { .. })
                && step.paths().iter().any(|changed| paths.iter().any(|path| overlaps(changed, path)))
        };
        self.steps.iter().filter(|step| step.to <= self.current).rfind(changes).map(|step| step.to)
    }

    /// Whether some step that this program knows changes `path`.
    pub(crate) fn changes(&self, path: &str) -> bool {
        self.steps.iter().flat_map(VersionStep::paths).any(|changed| overlaps(&changed, path))
    }

    /// The paths that differ between `version` and the current one.
    pub(crate) fn unstable(&self, version: u32) -> Vec<String> {
        self.route(self.current, version).flat_map(|(step, _)| step.paths()).collect()
    }
}
