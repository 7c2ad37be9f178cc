//! Structs: models with their ids and versions, embedded types, and the forms of their fields.

use super::{
    code::{File, Item, Member},
    names::{Case, Members, identifier},
    types::{Place, Type},
};
use crate::{
    admin::profile::{Field, Objects, Profile, Split, VERSION_KEY, Values},
    codec::Tag,
};

/// A builder's compile time grows with the square of its fields.
const MAX_BUILT: usize = 60;
/// A version field with a wider span than this counts something else.
const MAX_STEPS: i64 = 20;
/// Mongoose guards array positions with this counter, so every write should raise it.
const REVISION_KEY: &str = "__v";

impl File {
    pub fn model(&mut self, name: &str, collection: &str, profile: &Profile) {
        self.is_sample = profile.is_sample;
        let (root, mut split) = (&profile.root, profile.root.split());
        let (versions, is_version) = versions(root);
        split.fields.retain(|field| field.key != "_id" && !(is_version && field.key == VERSION_KEY));
        self.define(|file| {
            let mut options = vec![format!("collection = {collection:?}")];
            let id = file.id(name, root, &mut options);
            let mut item = file.record(name, root.count, &split, Some(id));
            item.options.splice(..0, options);
            let which = if profile.is_sample { "a sample of " } else { "" };
            let comment = format!("Inferred from {which}{}.", crate::admin::counted(root.count, "document"));
            Item { comment: Some(comment), derives: "Debug, Clone, PartialEq, Model", attributes: versions, ..item }
        });
    }

    /// Defines an embedded struct, and gives its name.
    pub fn embedded(&mut self, count: u64, split: &Split<'_>, place: Place<'_>) -> String {
        let name = self.types.claim(place.key, place.owner);
        self.define(|file| file.record(&name, count, split, None));
        name
    }

    fn id(&mut self, model: &str, root: &Objects, options: &mut Vec<String>) -> Member {
        let place = Place { owner: model, key: &format!("{model} key"), has_forms: true };
        let Type { code, form } = match root.field("_id").filter(|id| id.present == root.count) {
            // Only a view can lack it.
            None => format!("Option<{}>", self.bson("Bson")).into(),
            Some(id) if id.values.nulls > 0 => self.bson("Bson").into(),
            Some(id) if id.values.families() == [Tag::DOCUMENT] => self.type_of(&id.values, place),
            Some(id) => self.scalar(&id.values, true).unwrap_or_else(|| self.bson("Bson").into()),
        };
        let is_key = ["ObjectId", "String", "i32", "i64", "Uuid"].contains(&code.as_str());
        options.extend((is_key && code != "ObjectId").then(|| format!("id = {code}")));
        let code = if is_key { format!("pub id: Id<{model}>") } else { format!("pub id: {code}") };
        Member { options: Vec::from_iter(form.map(str::to_owned)), code: Some(code), comment: None }
    }

    fn record(&mut self, name: &str, count: u64, split: &Split<'_>, id: Option<Member>) -> Item {
        let (is_model, mut taken) = (id.is_some(), Members::default());
        id.iter().for_each(|_| drop(taken.field("id")));
        let is_revision = |field: &Field| {
            let is_counter = field.values.types.iter().all(|(tag, _)| matches!(*tag, Tag::INT32 | Tag::INT64));
            is_model && field.key == REVISION_KEY && is_counter && field.present == count && field.values.nulls == 0
        };
        let (unreadable, fields): (Vec<&Field>, Vec<&Field>) =
            split.fields.iter().partition(|field| field.values.is_unreadable);

        // A key that is a name already keeps it, whatever comes before it.
        let mut order: Vec<_> = (0..fields.len()).collect();
        order.sort_by_key(|at| Members::default().field(&fields[*at].key) != fields[*at].key);
        let mut names = vec![String::new(); fields.len()];
        for at in order {
            names[at] = taken.field(if is_revision(fields[at]) { "revision" } else { &fields[at].key });
        }
        let pairs: Vec<_> =
            names.iter().zip(&fields).map(|(name, field)| (name.as_str(), field.key.as_str())).collect();
        let case = Case::best(&Case::OF_FIELDS, &pairs);

        let mut members = Vec::from_iter(id);
        for (own, field) in names.iter().zip(&fields) {
            let mut options =
                Vec::from_iter((case.apply(own) != field.key).then(|| format!("rename = {:?}", field.key)));
            options.extend(is_revision(field).then(|| "revision".to_owned()));
            let place = Place { owner: name, key: &field.key, has_forms: true };
            let code = self.field_type(&field.values, field.present < count, place, &mut options);
            members.push(Member { options, code: Some(format!("pub {}: {code}", identifier(own))), comment: None });
        }
        let left_out = |what: String| {
            let comment = format!("Left out, for broken UTF-8 or more than 100 levels: {what}.");
            Member { comment: Some(comment), ..Member::default() }
        };
        members.extend(unreadable.iter().map(|field| left_out(format!("{:?}", field.key))));
        members.extend(split.others.as_ref().map(|others| {
            // A flattened map would also read the fields that were left out.
            if others.is_unreadable || !unreadable.is_empty() {
                return left_out("a flattened map of the other keys".to_owned());
            }
            let map = self.map(others, Place { owner: name, key: name, has_forms: false });
            Member {
                comment: Some("The keys that are data, or that no field can be stored under.".to_owned()),
                options: vec!["flatten".to_owned()],
                code: Some(format!("pub {}: {map}", taken.field("others"))),
            }
        }));
        let options = case.option().into_iter().chain((members.len() > MAX_BUILT).then(|| "no_builder".to_owned()));
        Item {
            derives: "Debug, Clone, PartialEq, Embedded",
            options: options.collect(),
            head: format!("struct {name}"),
            members,
            ..Item::default()
        }
    }

    fn field_type(&mut self, values: &Values, is_missing: bool, place: Place<'_>, options: &mut Vec<String>) -> String {
        let cleaned = values.without_sentinels();
        let (values, sentinels) = cleaned.as_ref().map_or((values, &[][..]), |(rest, sentinels)| (rest, sentinels));
        let Type { code, form } = match values.as_one_or_many() {
            Some(items) => {
                options.push("one_or_many".to_owned());
                self.list(&items, place)
            }
            None if values.families() == [Tag::BINARY] && values.generic_binaries == values.count(Tag::BINARY) => {
                Type { code: "Vec<u8>".to_owned(), form: Some("binary") }
            }
            None => self.required(values, place),
        };
        options.extend(form.map(str::to_owned));
        options.extend(match sentinels {
            // New documents then look like the old ones, which matters to a sparse index.
            [] => (is_missing && values.nulls == 0).then(|| "skip_serializing_if = \"Option::is_none\"".to_owned()),
            [only] => Some(format!("none_as = {only}")),
            several => Some(format!("none_as = [{}]", several.join(", "))),
        });
        if is_missing || values.nulls > 0 || !sentinels.is_empty() { format!("Option<{code}>") } else { code }
    }
}

/// The attributes under which every stored version is read, and whether the usual key holds the version.
fn versions(root: &Objects) -> (Vec<String>, bool) {
    let Some(field) = root.field(VERSION_KEY) else { return (Vec::new(), true) };
    let values = &field.values;
    let wholes =
        values.wholes.0.as_ref().filter(|wholes| wholes.values().sum::<u64>() + values.nulls == values.total());
    let unstated = (field.present < root.count || values.nulls > 0).then_some(1);
    let stored: Vec<i64> = wholes.into_iter().flat_map(|wholes| wholes.keys().copied().chain(unstated)).collect();
    match stored.iter().copied().min().zip(stored.iter().copied().max()) {
        Some((1, 1)) => (Vec::new(), true),
        Some((oldest @ 1.., newest)) if newest - oldest <= MAX_STEPS && i32::try_from(newest).is_ok() => {
            let comment = "// The fields below fit every stored version, so the steps change nothing.";
            let steps = (oldest + 1..=newest).map(|to| format!("#[upgrade(to = {to})]"));
            let comment = (oldest < newest).then(|| comment.to_owned());
            // Clippy takes steps that differ only in a number for repeats.
            let allowance = (newest - oldest > 1).then(|| "#[allow(clippy::duplicated_attributes)]".to_owned());
            let version = [format!("#[schema_version({newest})]")];
            (version.into_iter().chain(comment).chain(steps).chain(allowance).collect(), true)
        }
        _ => {
            let free = (2..).map(|number| format!("{VERSION_KEY}{number}")).find(|key| root.field(key).is_none());
            (vec![format!("#[schema_version(1, field = {:?})]", free.unwrap_or_default())], false)
        }
    }
}
