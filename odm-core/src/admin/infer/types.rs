//! The narrowest Rust type that reads all the values at one place.

use super::{
    code::{File, Item, Member},
    names::{Case, Members, singular},
};
use crate::{
    admin::profile::{Objects, Values},
    codec::Tag,
};

/// Text is an enum if it has at most this many different values,
const MAX_VARIANTS: usize = 12;
/// and at least this many values for each of them.
const REPEATS: u64 = 10;
/// Values of more types than this are `Bson`.
const MAX_MIXED: usize = 3;
/// Each GeoJSON type, and how many arrays lie around one of its positions.
const GEOMETRIES: [(&str, usize); 6] =
    [("Point", 0), ("MultiPoint", 1), ("LineString", 1), ("MultiLineString", 2), ("Polygon", 2), ("MultiPolygon", 3)];

/// What a new type is named after.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub owner: &'a str,
    pub key: &'a str,
    /// Whether a form on the field would reach this far. It passes through `Option` and `Vec` only.
    pub has_forms: bool,
}

pub(super) struct Type {
    pub code: String,
    /// The form that the field needs.
    pub form: Option<&'static str>,
}

impl From<String> for Type {
    fn from(code: String) -> Self {
        Self { code, form: None }
    }
}

impl Type {
    fn inside(self, container: &str) -> Self {
        Self { code: format!("{container}<{}>", self.code), ..self }
    }
}

impl File {
    pub fn bson(&mut self, name: &'static str) -> String {
        self.import("odm_core::bson", name)
    }

    pub fn type_of(&mut self, values: &Values, place: Place<'_>) -> Type {
        let required = self.required(values, place);
        if values.nulls > 0 && required.code != "Bson" { required.inside("Option") } else { required }
    }

    /// The type of the values that are not null.
    pub fn required(&mut self, values: &Values, place: Place<'_>) -> Type {
        let found = match values.families().as_slice() {
            _ if values.is_cut => None,
            [Tag::STRING] if let Some(name) = self.enumeration(values, place) => Some(name.into()),
            [tag @ (Tag::ARRAY | Tag::DOCUMENT)] => self.of_family(*tag, values, place),
            _ => self.scalar(values, place.has_forms).or_else(|| self.mixed(values, place).map(Type::from)),
        };
        found.unwrap_or_else(|| self.bson("Bson").into())
    }

    /// The one type without parts that reads all the values, if there is one.
    pub fn scalar(&mut self, values: &Values, has_forms: bool) -> Option<Type> {
        let (texts, formed) =
            (values.count(Tag::STRING), |code: &str, form| Type { code: code.to_owned(), form: Some(form) });
        Some(match values.families().as_slice() {
            [Tag::STRING] if has_forms && values.id_texts == texts => formed("ObjectId", "as_text"),
            [Tag::STRING] if has_forms && values.uuid_texts == texts => formed(&self.bson("Uuid"), "as_text"),
            [Tag::STRING, Tag::OBJECT_ID] if has_forms => {
                formed(if values.id_texts == texts { "ObjectId" } else { "String" }, "text_or_object_id")
            }
            [tag] => self.plain(*tag, values)?.into(),
            _ => return None,
        })
    }

    fn plain(&mut self, family: Tag, values: &Values) -> Option<String> {
        Some(match family {
            Tag::DOUBLE => match (values.has(Tag::DECIMAL), values.has(Tag::DOUBLE)) {
                (true, false) => self.bson("Decimal128"),
                (false, false) if !values.has(Tag::INT64) => "i32".to_owned(),
                (false, true) if !values.has_huge_long => "f64".to_owned(),
                (false, _) if !values.has_fraction => "i64".to_owned(),
                _ => return None,
            },
            Tag::STRING => "String".to_owned(),
            Tag::BOOL => "bool".to_owned(),
            Tag::DATE => "DateTime".to_owned(),
            Tag::OBJECT_ID => "ObjectId".to_owned(),
            Tag::BINARY if values.uuids == values.count(Tag::BINARY) => self.bson("Uuid"),
            Tag::BINARY => self.bson("Binary"),
            Tag::TIMESTAMP => self.bson("Timestamp"),
            Tag::REGEX => self.bson("Regex"),
            _ => return None,
        })
    }

    fn of_family(&mut self, family: Tag, values: &Values, place: Place<'_>) -> Option<Type> {
        match family {
            Tag::ARRAY => Some(self.list(&values.arrays.as_ref()?.items, place)),
            Tag::DOCUMENT => Some(self.object(values.objects.as_ref()?, place).into()),
            _ => self.plain(family, values).map(Type::from),
        }
    }

    pub fn list(&mut self, items: &Values, place: Place<'_>) -> Type {
        self.type_of(items, Place { key: &singular(place.key), ..place }).inside("Vec")
    }

    pub fn map(&mut self, values: &Values, place: Place<'_>) -> String {
        if values.families().len() != 1 {
            return self.bson("Document");
        }
        let value = self.type_of(values, Place { key: &format!("{} entry", place.key), has_forms: false, ..place });
        format!("{}<String, {}>", self.import("std::collections", "BTreeMap"), value.code)
    }

    fn object(&mut self, objects: &Objects, place: Place<'_>) -> String {
        let split = objects.split();
        match (split.fields.len(), &split.others) {
            (0, Some(values)) => self.map(values, place),
            (0, None) => self.bson("Document"),
            (2, None) if let Some(name) = geometry(objects) => format!("{}::{name}", self.import("odm_core", "geo")),
            _ => self.embedded(objects.count, &split, place),
        }
    }

    /// An untagged enum with a variant for each type.
    fn mixed(&mut self, values: &Values, place: Place<'_>) -> Option<String> {
        let families = values.families();
        let variant = |family: &Tag| match *family {
            Tag::ARRAY => Some("List"),
            Tag::DOCUMENT => Some("Object"),
            Tag::STRING => Some("Text"),
            Tag::BOOL => Some("Bool"),
            Tag::DATE => Some("Date"),
            Tag::OBJECT_ID => Some("Id"),
            Tag::BINARY => Some("Bytes"),
            // The types of the numbers may be at odds among themselves.
            Tag::DOUBLE => File::default().plain(Tag::DOUBLE, values).map(|_| "Number"),
            _ => None,
        };
        let variants: Vec<_> = families.iter().map(variant).collect::<Option<_>>()?;
        if !(2..=MAX_MIXED).contains(&variants.len()) {
            return None;
        }
        let name = self.types.claim(&format!("{} value", place.key), place.owner);
        self.define(|file| {
            let member = |(variant, family): (&str, Tag)| {
                let content = file.of_family(family, values, Place { has_forms: false, ..place })?;
                Some(Member { code: Some(format!("{variant}({})", content.code)), ..Member::default() })
            };
            Item {
                derives: "Debug, Clone, PartialEq, Embedded",
                options: vec!["untagged".to_owned()],
                head: format!("enum {name}"),
                members: variants.into_iter().zip(families).filter_map(member).collect(),
                ..Item::default()
            }
        });
        Some(name)
    }

    /// An enum for text that repeats a few words.
    fn enumeration(&mut self, values: &Values, place: Place<'_>) -> Option<String> {
        let words = values.words.0.as_ref().filter(|words| (2..=MAX_VARIANTS).contains(&words.len()))?;
        let is_word = |text: &String| {
            text.starts_with(|c: char| c.is_ascii_alphabetic())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || " _-".contains(c))
        };
        let is_repeated = values.count(Tag::STRING) >= REPEATS * words.len() as u64;
        if !is_repeated || values.id_texts > 0 || !words.keys().all(is_word) {
            return None;
        }
        let (name, mut taken) = (self.types.claim(place.key, place.owner), Members::default());
        let names: Vec<_> = words.keys().map(|word| taken.variant(word)).collect();
        let pairs: Vec<_> = names.iter().zip(words.keys()).map(|(name, word)| (name.as_str(), word.as_str())).collect();
        let case = Case::best(&Case::OF_VARIANTS, &pairs);
        let variant = |(name, word): &(&str, &str)| Member {
            options: Vec::from_iter((case.apply(name) != *word).then(|| format!("rename = {word:?}"))),
            code: Some((*name).to_owned()),
            comment: None,
        };
        let mut members: Vec<_> = pairs.iter().map(variant).collect();
        members.extend(self.is_sample.then(|| Member {
            comment: Some("For values that the sample lacks.".to_owned()),
            options: vec!["untagged".to_owned()],
            code: Some(format!("{}(String)", taken.variant("Other"))),
        }));
        let derives = match self.is_sample {
            true => "Debug, Clone, PartialEq, Eq, Embedded",
            false => "Debug, Clone, Copy, PartialEq, Eq, Embedded",
        };
        let options = Vec::from_iter(case.option());
        self.define(|_| Item { derives, options, head: format!("enum {name}"), members, ..Item::default() });
        Some(name)
    }
}

/// The type of `odm_core::geo` that all these documents are.
fn geometry(objects: &Objects) -> Option<&'static str> {
    fn always<'a>(objects: &'a Objects, key: &str) -> Option<&'a Values> {
        objects.field(key).filter(|field| field.present == objects.count).map(|field| &field.values)
    }
    let only = |values: &Values, tag: Tag| values.nulls == 0 && !values.is_cut && values.families() == [tag];
    let words = always(objects, "type").filter(|kind| only(kind, Tag::STRING))?.words.0.as_ref()?;
    let (name, depth) = GEOMETRIES.into_iter().find(|(name, _)| words.len() == 1 && words.contains_key(*name))?;
    let mut values = always(objects, "coordinates")?;
    for _ in 0..depth {
        values = &values.arrays.as_ref().filter(|_| only(values, Tag::ARRAY))?.items;
    }
    let position = values.arrays.as_ref().filter(|_| only(values, Tag::ARRAY))?;
    let numbers = &position.items;
    let are_floats = only(numbers, Tag::DOUBLE) && !numbers.has(Tag::DECIMAL) && !numbers.has_huge_long;
    (are_floats && (position.shortest, position.longest) == (2, 2)).then_some(name)
}
