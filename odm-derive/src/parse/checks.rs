//! Rules that concern more than one field.

use syn::Ident;

use crate::{
    args::{self, Errors},
    ast::{Body, Content, Declared, Field, Item, Model, Record},
};

pub fn item(item: &mut Item, is_model: bool, errors: &Errors) {
    let is_model = is_model && !matches!(item.body, Body::Enum(_));
    let contents = match &mut item.body {
        Body::Content(content) => vec![content],
        Body::Enum(variants) => {
            for (at, variant) in variants.iter().enumerate() {
                if variants[..at].iter().any(|earlier| earlier.names.iter().any(|name| variant.names.contains(name))) {
                    errors.at(&variant.name, "another variant is stored under this name; rename one");
                }
            }
            variants.iter_mut().map(|variant| &mut variant.content).collect()
        }
        Body::Converted(_) => Vec::new(),
    };
    for content in contents {
        match content {
            Content::Record(record) => {
                keys_are_distinct(record, item.model.as_ref(), errors);
                siblings_exist(record, errors);
                record.fields.iter().for_each(|field| belongs_here(field, item.model.as_ref(), is_model, errors));
                roles_are_distinct(record, errors);
            }
            Content::Newtype(fields) | Content::Tuple(fields) => {
                fields.iter_mut().for_each(|field| declares_nothing(field, errors))
            }
            Content::Unit => {}
        }
    }
}

/// The position of a stored field of the same struct.
pub fn sibling(record: &Record, name: &Ident, errors: &Errors) -> Option<usize> {
    record.position(name).or_else(|| {
        let names: Vec<_> = record.stored().map(Field::name).collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        errors.fail(
            name,
            format!("this struct has no stored field `{name}`; {}", args::advise(&name.to_string(), &names)),
        )
    })
}

fn keys_are_distinct(record: &Record, model: Option<&Model>, errors: &Errors) {
    let mut taken: Vec<&str> = model.into_iter().flat_map(|model| [model.version_key.as_str(), "_odm"]).collect();
    taken.extend(record.tag.as_ref().map(|(key, _)| key.as_str()));
    for field in record.stored().filter(|field| !field.flatten) {
        for key in [&field.key].into_iter().chain(&field.aliases) {
            if key.is_empty() || key.starts_with('$') || key.contains(['.', '\0']) {
                errors.at(&field.member, "a query cannot name a key that is empty, starts with `$` or holds a dot; read it through a flattened map");
            } else if taken.contains(&key.as_str()) {
                errors.at(&field.member, format!("the key `{key}` is taken; write `#[odm(rename = \"other\")]`"));
            }
            taken.push(key);
        }
    }
}

/// Marks the fields that hold copies, and drops what names a field that is not there.
fn siblings_exist(record: &mut Record, errors: &Errors) {
    let mut copied = Vec::new();
    for at in 0..record.fields.len() {
        let mut declared = std::mem::take(&mut record.fields[at].declared);
        for declaration in &mut declared {
            match declaration {
                Declared::Reference(reference) => {
                    reference.copies.retain(|copy| sibling(record, &copy.field, errors).is_some());
                    copied.extend(reference.copies.iter().map(|copy| copy.field.clone()));
                }
                Declared::Outlier { flag, .. } if record.position(flag).is_none() => {
                    errors.at(&flag, format!("add the field `{flag}: bool`, or name another with `flag = field`"));
                    *declaration = Declared::Copied;
                }
                Declared::Outlier { flag, .. } => copied.push(flag.clone()),
                Declared::Function { inputs, .. }
                    if !inputs.iter().all(|input| sibling(record, input, errors).is_some()) =>
                {
                    *declaration = Declared::Copied;
                }
                _ => {}
            }
        }
        record.fields[at].declared = declared;
    }
    for name in copied {
        for field in record.fields.iter_mut().filter(|field| field.member == name.clone().into()) {
            match field.is_owned() || field.is_id {
                true => errors.at(&name, format!("the library already fills `{name}`; copy into a field of its own")),
                false => field.declared.push(Declared::Copied),
            }
        }
    }
}

fn belongs_here(field: &Field, model: Option<&Model>, is_model: bool, errors: &Errors) {
    let has = |test: fn(&Declared) -> bool| field.declared.iter().any(test);
    let fills = |declared: &&Declared| {
        matches!(
            declared,
            Declared::Function { .. }
                | Declared::Total { .. }
                | Declared::Subset { .. }
                | Declared::Role(_)
                | Declared::Tree { .. }
                | Declared::Outlier { .. }
        )
    };
    let problem = match () {
        _ if (field.skip || field.flatten)
            && has(|declared| !matches!(declared, Declared::Needs(_, "IsEmbeddable"))) =>
        {
            "a skipped or flattened field has no stored value of its own to put patterns or constraints on"
        }
        _ if !is_model
            && has(|declared| {
                matches!(
                    declared,
                    Declared::Total { .. }
                        | Declared::Subset { .. }
                        | Declared::Role(_)
                        | Declared::Index { .. }
                        | Declared::Tree { .. }
                        | Declared::Outlier { .. }
                )
            }) =>
        {
            "totals, subsets, outliers, trees, indexes, timestamps, revisions and tenants belong on a field of a `#[derive(Model)]` struct"
        }
        _ if has(|declared| matches!(declared, Declared::Statistic(_)))
            && model.is_none_or(|model| model.bucket.is_none()) =>
        {
            "`#[bucket(min, max, sum)]` needs `#[bucket(key = .., time = ..)]` on the struct"
        }
        _ if field.declared.iter().filter(fills).count() + usize::from(field.is_id) > 1 => {
            "two things would fill this field; keep one"
        }
        _ if field.placeholder.is_some() && !field.is_owned() => {
            "`placeholder` is for a field that the library fills; write `default` here"
        }
        _ => return,
    };
    errors.at(&field.member, problem);
}

fn roles_are_distinct(record: &Record, errors: &Errors) {
    for role in ["CreatedAt", "UpdatedAt", "DeletedAt", "Revision", "Tenant"] {
        if let Some(second) = record.fields.iter().filter(|field| field.has_role(role)).nth(1) {
            errors.at(&second.member, "another field has this role; keep one");
        }
    }
}

fn declares_nothing(field: &mut Field, errors: &Errors) {
    if !std::mem::take(&mut field.declared).is_empty()
        || field.flatten
        || field.skip_if.is_some()
        || field.default.is_some() && !field.skip
    {
        errors.at(&field.ty, "patterns, constraints, defaults and `flatten` need a named field; put them on the field that holds this type");
    }
}
