//! The update that turns a value as it was read into the value as it was edited.

use super::{
    Path, Step,
    update::{Action, Operation},
};
use crate::{
    Error, Result,
    bson::{Bson, Document},
    codec::Raw,
    schema::{FieldShape, Shape, Tagging, order},
};

/// The natural values that an update expects to find at its paths.
pub(crate) type Expected = Vec<(Path, Bson)>;

/// Two encodings of one model as documents, with null for each list or sub-document that is the same in both.
///
/// A field that was left out would read as its default, which can differ from call to call.
pub(crate) fn differing(root: &Path, read: &[u8], edited: &[u8]) -> Result<[Bson; 2]> {
    let (read, edited, mut same) = (Raw::document(read), Raw::document(edited), Vec::new());
    let is_container = |field: &&FieldShape| {
        field.key != "_id"
            && matches!((field.shape)().required(), Shape::List { .. } | Shape::Map { .. } | Shape::Struct(_))
    };
    for field in root.shape().separate_fields().into_iter().flatten().filter(is_container) {
        if let Some(old) = read.get(field.key)?
            && edited.get(field.key)?.is_some_and(|new| (new.tag, new.bytes) == (old.tag, old.bytes))
        {
            same.push(field.key.as_bytes());
        }
    }
    let rest = |image: Raw<'_>| -> Result<Bson> {
        let mut rest = Document::new();
        for element in image.elements()? {
            let element = element?;
            let value = if same.contains(&element.key) { Bson::Null } else { element.value.to_bson()? };
            rest.insert(element.name()?, value);
        }
        Ok(rest.into())
    };
    Ok([rest(read)?, rest(edited)?])
}

/// An action for each changed path, and what the path held. Fields that the library owns are left out.
pub(crate) fn changes(root: &Path, read: &Bson, edited: &Bson) -> Result<(Vec<Action>, Expected)> {
    let id = |image: &Bson| image.as_document().and_then(|fields| fields.get("_id")).cloned();
    if id(read) != id(edited) {
        return Err(Error::Usage("a document's id cannot change; insert a new document instead".into()));
    }
    let mut found = (Vec::new(), Vec::new());
    compare(root, read, edited, &mut found);
    Ok(found)
}

fn compare(path: &Path, read: &Bson, edited: &Bson, found: &mut (Vec<Action>, Expected)) {
    let (shape, old, new) = (path.shape(), path.value(read), path.value(edited));
    let own = |image| shape.without_owned(&path.natural(image));
    let is_entry = matches!(path.steps.last(), Some(Step::Key { .. }));
    let is_stored = |image| super::Condition::test(path, super::condition::Test::IsStored).holds(image);
    // The fields of a struct are compared below, which copies only those that differ.
    let is_struct = matches!(shape.required(), Shape::Struct(_)) && old.is_some() && new.is_some();
    if (old == new || !is_struct && order::same(&own(read), &own(edited)))
        && (!is_entry || is_stored(read) == is_stored(edited))
    {
        return;
    }
    let steps: Vec<_> = match (shape.required(), old.as_deref(), new.as_deref()) {
        (Shape::Struct(shape), Some(_), Some(_)) => {
            shape.fields.iter().filter(|field| !field.is_owned()).map(Step::Field).collect()
        }
        (Shape::Enum(shape), Some(old), Some(new))
            if let Some(index) = shape.variant_of(old).filter(|index| shape.variant_of(new) == Some(*index))
                && shape.variants[index].content.is_some()
                && shape.variants[index].tagging != Tagging::Untagged =>
        {
            vec![Step::Variant(shape, index)]
        }
        (Shape::Map { value, .. }, Some(Bson::Document(old)), Some(Bson::Document(new))) => {
            // A flattened map shares its document with declared fields, which are not its entries.
            let holder = path
                .steps
                .iter()
                .rposition(|step| !matches!(step, Step::Field(field) if field.flatten))
                .map_or(0, |at| at + 1);
            let holder = path.prefix(holder);
            let entries = |image| {
                let value = holder.value(image)?;
                let members = holder.shape().members(&value)?;
                Some(
                    members
                        .iter()
                        .filter(|member| member.field.is_none())
                        .map(|member| member.key.to_owned())
                        .collect::<Vec<_>>(),
                )
            };
            let mut keys: Vec<_> = [read, edited]
                .into_iter()
                .filter_map(entries)
                .flatten()
                .filter(|key| old.get(key) != new.get(key))
                .collect();
            keys.sort_unstable();
            keys.dedup();
            keys.into_iter().map(|key| Step::Key { key: key.into(), value }).collect()
        }
        _ => {
            let value = new.map_or(Bson::Null, |value| value.into_owned());
            found.0.push(match is_entry {
                true => Action {
                    path: path.clone(),
                    operation: if is_stored(edited) { Operation::Set(value) } else { Operation::Remove },
                },
                false => Action::set(path, value),
            });
            return found.1.push((path.clone(), path.natural(read)));
        }
    };
    steps.into_iter().for_each(|step| compare(&path.join(step), read, edited, found));
}
