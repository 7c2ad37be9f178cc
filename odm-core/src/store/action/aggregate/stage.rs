//! Stages as they are collected, and the pipeline that they become once the stored versions are known.

use futures_util::future::BoxFuture;

use super::guard;
use crate::{
    Error, Odm, Result,
    bson::{Bson, Document, bson, doc},
    codec::MAX_DEPTH,
    query::{
        Condition, Path, Step,
        compile::{Match, expression, is_plain_key},
        sort::SortKey,
    },
    schema::{Shape, model::ModelShape, version::overlaps},
    store::{options::Options, read::Query, target::Target, transaction},
};

#[derive(Clone)]
pub(super) enum Stage {
    /// May read any part of a row.
    Plain(Document),
    Filter(Condition),
    Sort(Vec<SortKey>),
    /// Drops or reorders rows, and changes none.
    Select(Document),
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

fn in_slots(inputs: Vec<Bson>) -> Bson {
    inputs.into_iter().enumerate().map(|(at, input)| (slot(at), input)).collect::<Document>().into()
}

/// [`read`], for a value that moves to `output` as it is stored.
pub(super) fn moved(input: &Path, output: &Path) -> Result<Bson> {
    input.refuse_shared().and(same_form(input, output)).map(|()| read(input))
}

pub(super) fn same_form(input: &Path, output: &Path) -> Result<()> {
    // Looks inside lists, since `unwind` and `list_of` move between one and its elements.
    let form = |path: &Path| {
        let shapes = std::iter::successors(Some(path.shape().required()), |shape| match shape {
            Shape::List { item, .. } => Some(item().required()),
            _ => None,
        });
        match shapes.take(MAX_DEPTH as usize).last() {
            Some(Shape::Spelled(spelling)) => (Some(spelling), None, false),
            Some(Shape::Scalar(tag)) => (None, Some(tag), false),
            other => (None, None, matches!(other, Some(Shape::Opaque { .. }))),
        }
    };
    match form(input) == form(output) {
        true => Ok(()),
        false => Err(Error::Usage(format!(
            "`{output}` and `{input}` are stored differently; give them the same `#[odm(..)]` form"
        ))),
    }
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

/// Moves the leading filters and sorts into the query, which is right on every version without converting it.
fn fold_leading(query: &mut Query, stages: &mut Vec<Stage>) {
    while query.skip == 0 && query.limit.is_none() {
        match stages.first().cloned() {
            Some(Stage::Filter(filter)) => query.filter = query.filter.clone().and(filter),
            Some(Stage::Sort(keys)) => query.sort = keys,
            _ => break,
        }
        stages.remove(0);
    }
}

/// The scoped query, then `stages`, and the snapshot to send them through.
pub(super) async fn pipeline(
    target: Target<'_>,
    mut query: Query,
    mut stages: Vec<Stage>,
) -> Result<(Vec<Document>, Option<Odm>)> {
    // Planning may convert documents, which a refused call should not do.
    if let Some(Stage::Invalid(error)) = stages.iter().find(|stage| matches!(stage, Stage::Invalid(_))) {
        return Err(error.clone());
    }
    fold_leading(&mut query, &mut stages);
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
    if target.plan().layout.is_none() {
        // After the leading filters and sorts, which can then still use an index.
        let at = stages
            .iter()
            .take_while(|stage| matches!(stage, Stage::Filter(_) | Stage::Sort(_) | Stage::Select(_) | Stage::Slice(_)))
            .count();
        let row = match stages.get(at).cloned() {
            Some(Stage::Inputs(inputs)) => {
                stages.remove(at);
                in_slots(inputs)
            }
            _ => expression::root(),
        };
        stages.insert(at, Stage::Plain(doc! { "$replaceWith": guard::of_known_version(target, row) }));
    }
    let joins = stages.iter().any(|stage| matches!(stage, Stage::Lookup { .. } | Stage::Facet(_)));
    let stages = [target.stages(&query, &plan), render(target, stages).await?].concat();
    // A lookup may have converted documents since the plan's snapshot began.
    Ok((
        stages,
        if joins && plan.snapshot.is_some() { Some(transaction::snapshot(target.odm).await?) } else { plan.snapshot },
    ))
}

fn render(target: Target<'_>, stages: Vec<Stage>) -> BoxFuture<'_, Result<Vec<Document>>> {
    Box::pin(async move {
        let mut rendered = Vec::new();
        for stage in stages {
            rendered.push(match stage {
                Stage::Plain(stage) | Stage::Select(stage) | Stage::Slice(stage) => stage,
                Stage::Filter(filter) => doc! { "$match": Match::of(&filter)?.render() },
                Stage::Sort(keys) => {
                    rendered.extend(sort(keys)?);
                    continue;
                }
                Stage::Inputs(inputs) => doc! { "$replaceWith": in_slots(inputs) },
                Stage::Lookup { at, model, on } => {
                    let foreign = Target::plain(target.odm, target.odm.engine().model(model)?.index);
                    // The pipeline's collation also applies to the joined collection's tenant.
                    let options = Options { collation: target.options.collation.clone(), ..Options::default() };
                    lookup(Target { is_callers_read: true, options: &options, ..foreign }, at, &on).await?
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
    let on = expression::value(on, &expression::root());
    let mut lookup = doc! { "from": foreign.collection().name(), "let": { "key": in_slot(at) }, "as": slot(at) };
    let mut tests = vec![bson!({ "$ne": ["$$key", Bson::Null] })];
    // Only this form of a join can use every kind of index.
    match expression::as_path(&on).filter(|_| foreign.plan().layout.is_none()) {
        Some(path) => lookup.extend(doc! { "localField": slot(at), "foreignField": path }),
        None => tests.push(bson!({ "$eq": [on, "$$key"] })),
    }
    let matching = Stage::Select(doc! { "$match": { "$expr": { "$and": tests } } });
    lookup.insert("pipeline", pipeline(foreign, Query::new(Condition::ALWAYS), vec![matching]).await?.0);
    Ok(doc! { "$lookup": lookup })
}

fn sort(keys: Vec<SortKey>) -> Result<Vec<Document>> {
    let (mut order, mut computed) = (Document::new(), Document::new());
    for (at, key) in keys.into_iter().enumerate() {
        let SortKey::Field { path, descending } = key else {
            return Err(Error::Usage("sort by text score before `aggregate`".into()));
        };
        let value = expression::value(&path, &expression::root());
        let name = expression::as_path(&value).map(str::to_owned).unwrap_or_else(|| {
            let name = format!("_odm_sort{at}");
            computed.insert(&name, value.clone());
            name
        });
        order.entry(name).or_insert(if descending { -1 } else { 1 }.into());
    }
    let names: Vec<_> = computed.keys().cloned().collect();
    let stages = [
        (!names.is_empty()).then(|| doc! { "$set": computed }),
        (!order.is_empty()).then(|| doc! { "$sort": order }),
        (!names.is_empty()).then(|| doc! { "$unset": names }),
    ];
    Ok(stages.into_iter().flatten().collect())
}
