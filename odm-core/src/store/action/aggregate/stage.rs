//! Stages as they are collected, and the pipeline that they become once the stored versions are known.

use futures_util::future::BoxFuture;

use crate::{
    Error, Result,
    bson::{Bson, Document, bson, doc},
    query::{
        Condition, Path, Step,
        compile::{expression, is_plain_key},
    },
    schema::{model::ModelShape, version::overlaps},
    store::{read::Query, target::Target},
};

#[derive(Clone)]
pub(super) enum Stage {
    /// May read any part of a row.
    Plain(Document),
    /// Drops rows without reading them.
    Slice(Document),
    /// Reduces a row to these expressions, each under its [`slot`].
    Inputs(Vec<Bson>),
    /// Replaces the key in slot `at` with the documents of `model` that have it at `on`.
    Lookup {
        at: usize,
        model: &'static ModelShape,
        on: Path,
    },
    /// Puts the rows of each pipeline under its slot.
    Facet(Vec<Vec<Stage>>),
    Invalid(Error),
}

/// The name of an intermediate value.
pub(super) fn slot(at: usize) -> String {
    format!("v{at}")
}

pub(super) fn in_slot(at: usize) -> Bson {
    format!("${}", slot(at)).into()
}

/// The value that a read would give, with null for `None`, so that it equals itself however it is stored.
pub(super) fn read(path: &Path) -> Bson {
    bson!({ "$ifNull": [expression::value(path, &expression::root()), Bson::Null] })
}

/// Groups and joins compare stored values, which is only right if each value is stored in one way.
pub(super) fn key(path: &Path) -> Result<Bson> {
    match path.shape().required().is_plain_scalar() {
        true => Ok(read(path)),
        false => Err(Error::Usage(format!(
            "equal values of `{path}` can be stored differently, so it cannot be a key; use scalar fields"
        ))),
    }
}

/// The stage that moves values into the fields of the output type.
pub(super) fn outputs(values: Vec<(Path, Bson)>) -> Result<Stage> {
    let mut fields = Document::new();
    for (path, value) in values {
        let is_named = |step: &Step| matches!(step, Step::Field(_)) && step.keys().into_iter().all(is_plain_key);
        let name = path.dotted();
        if name.is_empty() || !path.steps.iter().all(is_named) {
            return Err(Error::Usage(format!("a stage cannot assign `{path}`; assign a plainly named struct field")));
        }
        if fields.keys().any(|other| overlaps(other, &name)) {
            return Err(Error::Usage(format!("a stage assigns `{path}` twice")));
        }
        fields.insert(name, value);
    }
    if fields.is_empty() {
        return Err(Error::Usage("a stage must assign at least one field".into()));
    }
    if !fields.keys().any(|name| overlaps(name, "_id")) {
        fields.insert("_id", 0);
    }
    Ok(Stage::Plain(doc! { "$project": fields }))
}

/// The scoped query, then `stages`.
pub(super) async fn pipeline(target: Target<'_>, mut query: Query, mut stages: Vec<Stage>) -> Result<Vec<Document>> {
    // Planning may convert documents, which a refused call should not do.
    if let Some(Stage::Invalid(error)) = stages.iter().find(|stage| matches!(stage, Stage::Invalid(_))) {
        return Err(error.clone());
    }
    query.filter = target.scoped(query.filter)?;
    let mut inputs = match stages.iter_mut().find(|stage| !matches!(stage, Stage::Slice(_))) {
        Some(Stage::Inputs(inputs)) => Some(inputs),
        _ => None,
    };
    // No other version can answer for a whole document, so asking for the root has them converted.
    query.uses = inputs.as_deref().cloned().unwrap_or_else(|| vec![expression::root()]);
    let plan = target.plan_query(&query).await?;
    for input in inputs.iter_mut().flat_map(|inputs| inputs.iter_mut()) {
        *input = target.model.shape.versions.across(input.clone(), &plan.others);
    }
    Ok([target.stages(&query, &plan), render(target, stages).await?].concat())
}

fn render(target: Target<'_>, stages: Vec<Stage>) -> BoxFuture<'_, Result<Vec<Document>>> {
    Box::pin(async move {
        let mut rendered = Vec::new();
        for stage in stages {
            rendered.push(match stage {
                Stage::Plain(stage) | Stage::Slice(stage) => stage,
                Stage::Inputs(inputs) => {
                    let slots = inputs.into_iter().enumerate().map(|(at, input)| (slot(at), input));
                    doc! { "$replaceWith": slots.collect::<Document>() }
                }
                Stage::Lookup { at, model, on } => {
                    lookup(Target::plain(target.odm, target.odm.engine().model(model)?.index), at, &on).await?
                }
                Stage::Facet(branches) => {
                    let mut facets = Document::new();
                    for (at, branch) in branches.into_iter().enumerate() {
                        // The server refuses an empty branch.
                        facets.insert(slot(at), [vec![doc! { "$match": {} }], render(target, branch).await?].concat());
                    }
                    doc! { "$facet": facets }
                }
                Stage::Invalid(error) => return Err(error),
            });
        }
        Ok(rendered)
    })
}

async fn lookup(foreign: Target<'_>, at: usize, on: &Path) -> Result<Document> {
    let mut stages = pipeline(foreign, Query::new(Condition::ALWAYS), Vec::new()).await?;
    let on = expression::value(on, &expression::root());
    stages
        .push(doc! { "$match": { "$expr": { "$and": [{ "$eq": [on, "$$key"] }, { "$ne": ["$$key", Bson::Null] }] } } });
    let from = foreign.collection().name();
    Ok(doc! { "$lookup": { "from": from, "let": { "key": in_slot(at) }, "pipeline": stages, "as": slot(at) } })
}
