use std::any::TypeId;

use super::{Spelling, declaration::Declaration};
use crate::{
    bson::{self, Bson, Document},
    codec::{CodecError, Raw, Tag, form::Sentinel},
};

/// The largest integer up to which a double holds every integer.
pub(crate) const EXACT_DOUBLE: i64 = 1 << 53;

/// The sub-document in which the library keeps its own state about a document.
pub(crate) const BOOKKEEPING: &str = "_odm";

/// Shapes refer to each other by function, which allows recursive types.
pub type ShapeFn = fn() -> Shape;

/// What the stored values of a type look like.
#[derive(Clone, Copy)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text explains its fields")]
pub enum Shape {
    /// Any BSON value.
    Any,
    /// Whatever a custom decoder accepts; `optional` says whether the field may be missing.
    Opaque { optional: fn() -> bool },
    /// Any value of one BSON type.
    Scalar(Tag),
    /// Any value of one of several BSON types, none of which is a document, an array or a regular expression.
    Mixed(&'static [Tag]),
    /// A whole number from `min` to `max`, written as a long if `wide` and otherwise as an int.
    Integer { min: i64, max: i64, wide: bool },
    /// A double, read as an `f32` if `single`.
    Float { single: bool },
    /// A Decimal128, or an integer read as one.
    Decimal,
    /// A string of one character.
    Char,
    /// A date whose Rust type is finer than a millisecond.
    Instant,
    /// Binary data of subtype 4.
    Uuid,
    /// An identifier that has more than one stored spelling.
    Spelled(Spelling),
    /// `inner`, or `None` as null, as a missing field or as one of `sentinels`.
    Optional { inner: ShapeFn, sentinels: &'static [Sentinel] },
    /// An array of `item`.
    List { item: ShapeFn, kind: ListKind },
    /// An array with one shape for each position.
    Tuple(&'static [ShapeFn]),
    /// A document whose keys are data.
    Map { key: ShapeFn, value: ShapeFn },
    /// A document with declared fields.
    Struct(&'static StructShape),
    /// One of several variants.
    Enum(&'static EnumShape),
}

/// How an array is read.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ListKind {
    /// In order.
    Sequence,
    /// Without order or repeats.
    Set,
    /// In order, with exactly this many elements.
    Fixed(usize),
    /// In order; a value that is no array is the only element.
    OneOrMany,
}

#[doc(hidden)]
pub struct StructShape {
    pub name: &'static str,
    pub type_id: TypeId,
    pub doc: &'static str,
    pub fields: &'static [FieldShape],
    /// A key and a constant that the struct writes beside its fields.
    pub tag: Option<(&'static str, &'static str)>,
    /// The key of the version, if the struct is a model.
    pub version_key: Option<&'static str>,
    pub deny_unknown: bool,
}

#[doc(hidden)]
pub struct FieldShape {
    pub name: &'static str,
    pub key: &'static str,
    pub aliases: &'static [&'static str],
    pub doc: &'static str,
    pub shape: ShapeFn,
    pub default: Option<fn() -> Result<Bson, CodecError>>,
    pub flatten: bool,
    /// Whether `None` is written by leaving the field out.
    pub omits_none: fn() -> bool,
    pub declared: &'static [Declaration],
}

#[doc(hidden)]
pub struct EnumShape {
    pub name: &'static str,
    pub type_id: TypeId,
    pub variants: &'static [VariantShape],
    /// The variant that takes unknown names.
    pub other: Option<usize>,
    /// Finds a value's variant by decoding it; set if some variant is untagged.
    pub classify: Option<fn(Raw<'_>) -> Option<usize>>,
}

#[doc(hidden)]
pub struct VariantShape {
    /// The stored name, then its aliases.
    pub names: &'static [&'static str],
    pub tagging: Tagging,
    pub content: Option<ShapeFn>,
}

/// Serde's four representations of an enum.
#[doc(hidden)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tagging {
    External,
    Internal { tag: &'static str },
    Adjacent { tag: &'static str, content: &'static str },
    Untagged,
}

impl StructShape {
    pub const PLAIN: Self = Self {
        name: "",
        type_id: TypeId::of::<()>(),
        doc: "",
        fields: &[],
        tag: None,
        version_key: None,
        deny_unknown: false,
    };
}

impl FieldShape {
    pub const PLAIN: Self = Self {
        name: "",
        key: "",
        aliases: &[],
        doc: "",
        shape: || Shape::Any,
        default: None,
        flatten: false,
        omits_none: || false,
        declared: &[],
    };

    /// The keys that a read tries, in order.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &'static str> + Clone + use<> {
        std::iter::once(self.key).chain(self.aliases.iter().copied())
    }

    /// The stored form of the default, unless that is `None`.
    pub(crate) fn default_value(&self) -> Option<Bson> {
        self.default?().ok().filter(|value| !(self.shape)().is_none(value))
    }

    /// Whether a read succeeds without the field.
    pub(crate) fn may_be_missing(&self) -> bool {
        self.default.is_some()
            || match (self.shape)() {
                Shape::Optional { .. } => true,
                Shape::Opaque { optional } => optional(),
                _ => false,
            }
    }
}

impl VariantShape {
    /// The key that holds the content, unless the content stands in the enum's own place.
    pub(crate) fn content_keys(&self) -> &[&'static str] {
        match &self.tagging {
            Tagging::External => self.names,
            Tagging::Adjacent { content, .. } => std::slice::from_ref(content),
            Tagging::Internal { .. } | Tagging::Untagged => &[],
        }
    }

    /// The key that holds the variant's name, if there is one.
    pub(crate) fn tag_key(&self) -> Option<&'static str> {
        match self.tagging {
            Tagging::Internal { tag } | Tagging::Adjacent { tag, .. } => Some(tag),
            Tagging::External | Tagging::Untagged => None,
        }
    }

    pub(crate) fn content_shape(&self) -> Shape {
        self.content.map_or(Shape::Scalar(Tag::NULL), |shape| shape())
    }
}

impl Shape {
    /// The shape inside any `Option`s.
    #[inline]
    pub(crate) fn required(self) -> Shape {
        match self {
            Shape::Optional { inner, .. } => inner().required(),
            other => other,
        }
    }

    /// The fields of a struct that flattens none, so that each has keys of its own.
    pub(crate) fn separate_fields(self) -> Option<&'static [FieldShape]> {
        let Shape::Struct(shape) = self.required() else { return None };
        shape.fields.iter().all(|field| !field.flatten).then_some(shape.fields)
    }

    pub(crate) fn is_optional(self) -> bool {
        matches!(self, Shape::Optional { .. })
    }

    pub(crate) fn sentinels(self) -> Vec<Bson> {
        match self {
            Shape::Optional { sentinels, .. } => sentinels.iter().map(|sentinel| sentinel.to_bson()).collect(),
            _ => Vec::new(),
        }
    }

    /// Whether a stored value reads as `None`.
    #[inline]
    pub(crate) fn is_none(self, value: &Bson) -> bool {
        matches!(value, Bson::Null)
            || self.is_optional() && self.sentinels().iter().any(|none| super::order::same(none, value))
    }

    /// How `None` is written.
    pub(crate) fn none(self) -> Bson {
        self.sentinels().into_iter().next().unwrap_or(Bson::Null)
    }

    /// The shapes directly inside this one.
    pub(crate) fn children(self) -> Vec<Shape> {
        match self {
            Shape::Optional { inner, .. } | Shape::List { item: inner, .. } | Shape::Map { value: inner, .. } => {
                vec![inner()]
            }
            Shape::Tuple(items) => items.iter().map(|item| item()).collect(),
            Shape::Struct(shape) => shape.fields.iter().map(|field| (field.shape)()).collect(),
            Shape::Enum(shape) => shape.variants.iter().filter_map(|variant| variant.content).map(|f| f()).collect(),
            _ => Vec::new(),
        }
    }

    /// Identifies a type that may contain itself.
    pub(crate) fn type_id(self) -> Option<TypeId> {
        match self {
            Shape::Struct(StructShape { type_id, .. }) | Shape::Enum(EnumShape { type_id, .. }) => Some(*type_id),
            _ => None,
        }
    }

    /// Whether `test` holds for this shape or for any shape inside it.
    pub(crate) fn contains(self, test: impl Fn(Shape) -> bool) -> bool {
        let (mut seen, mut pending) = (Vec::new(), vec![self]);
        // A newtype that contains itself has no id to recognise it by, hence the bound.
        for _ in 0..10_000 {
            let Some(shape) = pending.pop() else { break };
            if test(shape) {
                return true;
            }
            match shape.type_id() {
                Some(id) if seen.contains(&id) => continue,
                id => seen.extend(id),
            }
            pending.extend(shape.children());
        }
        false
    }

    /// Whether every value is one that a plain `$eq` compares as Rust does, and no array or document.
    #[inline(always)]
    pub(crate) fn is_plain_scalar(self) -> bool {
        match self {
            Shape::Enum(shape) => {
                shape.other.is_none()
                    && shape.variants.iter().all(|variant| {
                        variant.tagging == Tagging::External && variant.content.is_none() && variant.names.len() == 1
                    })
            }
            Shape::Scalar(tag) => !matches!(tag, Tag::REGEX | Tag::DOCUMENT | Tag::ARRAY),
            Shape::Float { single } => !single,
            Shape::Integer { .. } | Shape::Decimal | Shape::Char | Shape::Instant | Shape::Uuid => true,
            _ => false,
        }
    }

    /// Whether a value may be an array, which the server's operators would look inside.
    pub(crate) fn may_be_array(self) -> bool {
        match self.required() {
            Shape::Any | Shape::Opaque { .. } | Shape::List { .. } | Shape::Tuple(_) => true,
            Shape::Enum(shape) => shape
                .variants
                .iter()
                .any(|variant| variant.tagging == Tagging::Untagged && variant.content_shape().may_be_array()),
            _ => false,
        }
    }

    /// The simplest stored value: zero, empty, `None` or the first variant.
    pub(crate) fn zero(self) -> Bson {
        self.zero_within(16)
    }

    fn zero_within(self, depth: u32) -> Bson {
        let inner = |shape: Shape| depth.checked_sub(1).map_or(Bson::Null, |depth| shape.zero_within(depth));
        match self {
            Shape::Scalar(Tag::STRING) => "".into(),
            Shape::Scalar(Tag::BOOL) => false.into(),
            Shape::Scalar(Tag::OBJECT_ID) => bson::oid::ObjectId::from_bytes([0; 12]).into(),
            Shape::Scalar(Tag::DATE) | Shape::Instant => bson::DateTime::from_millis(0).into(),
            Shape::Scalar(Tag::TIMESTAMP) => bson::Timestamp { time: 0, increment: 0 }.into(),
            Shape::Scalar(Tag::BINARY) => bson::Binary { subtype: 0.into(), bytes: Vec::new() }.into(),
            Shape::Integer { min, max, .. } => 0.clamp(min, max).into(),
            Shape::Float { .. } | Shape::Decimal => 0.into(),
            Shape::Char => " ".into(),
            Shape::Uuid => bson::Uuid::from_bytes([0; 16]).into(),
            Shape::Spelled(spelling) => spelling.write(&spelling.natural_shape().zero()),
            Shape::List { item, kind: ListKind::Fixed(len) } => vec![inner(item()); len].into(),
            Shape::List { .. } => Bson::Array(Vec::new()),
            Shape::Tuple(items) => items.iter().map(|item| inner(item())).collect(),
            Shape::Map { .. } => Document::new().into(),
            Shape::Struct(shape) => {
                let mut fields = Document::new();
                for field in shape.fields.iter().filter(|field| !field.may_be_missing()) {
                    match inner((field.shape)()) {
                        Bson::Document(flattened) if field.flatten => fields.extend(flattened),
                        value => fields.extend([(field.key.to_owned(), value)]),
                    }
                }
                fields.into()
            }
            Shape::Enum(shape) => shape.variants.first().map_or(Bson::Null, |variant| {
                let content = variant.content.map(|shape| inner(shape()));
                let name = variant.names[0];
                match (variant.tagging, content) {
                    (Tagging::External, None) => name.into(),
                    (Tagging::External, Some(content)) => bson::doc! { name: content }.into(),
                    (Tagging::Adjacent { tag, content: key }, content) => bson::doc! { tag: name, key: content }.into(),
                    (Tagging::Internal { tag }, content) => {
                        let mut fields = bson::doc! { tag: name };
                        fields.extend(content.and_then(|content| content.as_document().cloned()).unwrap_or_default());
                        fields.into()
                    }
                    (Tagging::Untagged, content) => content.into(),
                }
            }),
            Shape::Mixed(tags) => tags.first().map_or(Bson::Null, |tag| inner(Shape::Scalar(*tag))),
            Shape::Any | Shape::Opaque { .. } | Shape::Optional { .. } | Shape::Scalar(_) => Bson::Null,
        }
    }
}
