//! From the server's change events to those that a handle may see.

use crate::{
    Error, Id, Identified, Result,
    bson::Bson,
    codec::{CodecError, Problem, Raw, Tag, from_bson, splice},
    query::Condition,
    schema::{BOOKKEEPING, declaration::Role, version::overlaps},
    store::target::Target,
};

/// A committed change to one `M`.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "each variant's text explains its fields")]
pub enum Event<M: Identified, I = Id<M>> {
    /// `document` was inserted.
    Inserted { id: I, document: M },
    /// The document was updated, replaced or restored. `document` may show later changes too.
    Updated { id: I, document: M },
    /// The document was deleted or soft-deleted, or it left the handle's tenant.
    Deleted { id: I },
}

/// The event for one change, unless the handle has no business with it.
pub(super) async fn read<M: Identified>(target: Target<'_>, change: &[u8]) -> Result<Option<Event<M>>> {
    let change = Raw::document(change);
    let operation = change.get("operationType")?.and_then(Raw::text).unwrap_or_default();
    match operation {
        "insert" | "update" | "replace" | "delete" => {}
        "invalidate" => {
            let name = target.collection().name();
            return Err(Error::Usage(format!("`{name}` was dropped or renamed; open a new change stream")));
        }
        _ => return Ok(None),
    }
    let update = change.get("updateDescription")?.map(Raw::to_bson).transpose()?;
    if update.as_ref().is_some_and(is_bookkeeping) {
        return Ok(None);
    }
    let image = |key| change.get(key).map(|image| image.filter(|image| image.tag == Tag::DOCUMENT));
    let (before, after) = (image("fullDocumentBeforeChange")?, image("fullDocument")?);
    let is_own = is_in_tenant(target, after)?;
    if !is_own && !is_in_tenant(target, before)? {
        return Ok(None);
    }
    let key = splice::lookup(change, "documentKey._id")?.ok_or(CodecError::from(Problem::Malformed))?;
    if !target.model.owns(&key.to_bson()?) {
        return Ok(None);
    }
    let id = from_bson(&target.model.id.shape().natural(&key.to_bson()?))
        .map_err(|cause| target.model.shape.unreadable(after.map_or(&[], |after| after.bytes), cause.at("_id")))?;
    if operation == "delete" || !is_own || update.as_ref().is_some_and(|update| soft_deletes(target, update)) {
        return Ok(Some(Event::Deleted { id }));
    }
    // An update whose document is gone by now is followed by its delete.
    let Some(after) = after else { return Ok(None) };
    if target.model.role(Role::DeletedAt).is_some() && target.model.is_deleted(&current(target, after)?) {
        return Ok((operation == "replace").then_some(Event::Deleted { id }));
    }
    let document = target.decode(after.bytes).await?;
    Ok(Some(if operation == "insert" { Event::Inserted { id, document } } else { Event::Updated { id, document } }))
}

fn current(target: Target<'_>, document: Raw<'_>) -> Result<Bson> {
    Ok(Raw::document(&target.model.shape.current_form(document.bytes)?).to_bson()?)
}

fn is_in_tenant(target: Target<'_>, image: Option<Raw<'_>>) -> Result<bool> {
    let (Some(tenant), Some(path)) = (target.tenant()?, target.model.role(Role::Tenant)) else { return Ok(true) };
    // Even the error about an unreadable document is for its own tenant alone.
    let document = image.and_then(|image| current(target, image).ok().or_else(|| image.to_bson().ok()));
    Ok(document.is_some_and(|document| Condition::equals(path, tenant.clone()).holds(&document)))
}

fn is_bookkeeping(update: &Bson) -> bool {
    let Some(update) = update.as_document() else { return false };
    let set = update.get_document("updatedFields").into_iter().flat_map(|fields| fields.keys().map(String::as_str));
    let removed = update.get_array("removedFields").into_iter().flatten().filter_map(Bson::as_str);
    let truncated = update.get_array("truncatedArrays").into_iter().flatten();
    let truncated = truncated.filter_map(|array| array.as_document()?.get_str("field").ok());
    set.chain(removed).chain(truncated).all(|path| overlaps(path, BOOKKEEPING))
}

fn soft_deletes(target: Target<'_>, update: &Bson) -> bool {
    let set = update.as_document().and_then(|update| update.get_document("updatedFields").ok());
    let marks = |path: &crate::query::Path| set?.get(path.dotted()).map(|value| !path.shape().is_none(value));
    target.model.role(Role::DeletedAt).and_then(marks).unwrap_or(false)
}
