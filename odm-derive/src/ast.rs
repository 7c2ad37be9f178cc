//! What a derive's input declares, once checked.

use proc_macro2::{Ident, TokenStream};
use syn::{Expr, ExprPath, Generics, Lit, LitStr, Member, Path, Type, Visibility};

use crate::args::FieldPath;

pub struct Item {
    pub name: Ident,
    pub visibility: Visibility,
    pub generics: Generics,
    pub doc: String,
    pub core: Path,
    pub body: Body,
    pub model: Option<Model>,
    pub has_builder: bool,
    pub patch: Option<Patch>,
}

/// The serde options of a patch type, and the fields that JSON may give.
pub struct Patch {
    pub options: Vec<TokenStream>,
    pub fields: Vec<PatchField>,
}

pub struct PatchField {
    pub member: Member,
    pub options: Vec<TokenStream>,
    pub reader: Option<ExprPath>,
}

pub enum Body {
    Content(Content),
    Enum(Vec<Variant>),
    /// Stored as another type, through `Into` and `TryFrom`.
    Converted(Box<Type>),
}

/// The data of a struct or of a variant.
pub enum Content {
    Unit,
    /// Stored as its one stored field.
    Newtype(Vec<Field>),
    Tuple(Vec<Field>),
    Record(Record),
}

pub struct Record {
    pub fields: Vec<Field>,
    pub tag: Option<(String, String)>,
    pub deny_unknown: bool,
}

pub struct Variant {
    pub name: Ident,
    /// The stored name, then its aliases.
    pub names: Vec<String>,
    pub tagging: Tagging,
    pub is_other: bool,
    pub content: Content,
}

#[derive(Clone, PartialEq)]
pub enum Tagging {
    External,
    Internal { tag: String },
    Adjacent { tag: String, content: String },
    Untagged,
}

pub struct Field {
    pub member: Member,
    pub visibility: Visibility,
    pub ty: Type,
    pub doc: String,
    /// Unique among all the fields of the item.
    pub number: usize,
    pub key: String,
    pub is_renamed: bool,
    pub aliases: Vec<String>,
    pub default: Option<TokenStream>,
    pub skip: bool,
    pub skip_if: Option<ExprPath>,
    pub flatten: bool,
    pub form: Form,
    pub declared: Vec<Declared>,
    pub placeholder: Option<Expr>,
    pub is_id: bool,
}

#[derive(Default)]
pub struct Form {
    /// The name of a type in `odm_core::codec::form`.
    pub base: Option<&'static str>,
    pub with: Option<(Option<ExprPath>, Option<ExprPath>)>,
    pub one_or_many: bool,
    pub none_as: Vec<Lit>,
}

pub enum Declared {
    /// An attribute that needs the field's kind to have a capability.
    Needs(Ident, &'static str),
    Length {
        min: Option<usize>,
        max: Option<usize>,
    },
    Range {
        min: Option<Box<Expr>>,
        max: Option<Box<Expr>>,
    },
    Pattern(LitStr),
    Email,
    UniqueItems,
    Custom(ExprPath),
    KeepLast(usize),
    Reference(Reference),
    Copied,
    Function {
        function: ExprPath,
        inputs: Vec<Ident>,
    },
    Total {
        children: Children,
        operation: Ident,
        value: Option<FieldPath>,
    },
    Subset {
        children: Children,
        sort: Vec<(FieldPath, bool)>,
        max: usize,
    },
    Role(&'static str),
    Statistic(&'static str),
    Attributes,
    Outlier {
        max: usize,
        flag: Ident,
    },
    Tree {
        link: Ident,
        is_graph: bool,
    },
    Index {
        unique: bool,
    },
}

pub struct Reference {
    pub to: Option<(Path, FieldPath)>,
    pub on_delete: &'static str,
    pub mirror: Option<FieldPath>,
    pub copies: Vec<Copied>,
}

pub struct Copied {
    pub field: Ident,
    pub source: FieldPath,
    pub frozen: bool,
}

pub struct Children {
    pub model: Path,
    pub by: FieldPath,
    pub when: Vec<Criterion>,
}

pub enum Criterion {
    Equals(FieldPath, Expr),
    Closure(Expr),
}

pub struct Model {
    pub collection: Expr,
    pub key_type: Option<Type>,
    pub version: u32,
    pub version_key: String,
    pub steps: Vec<Step>,
    pub indexes: Vec<Index>,
    pub shard_key: Vec<(FieldPath, IndexKey)>,
    pub bucket: Option<Bucket>,
    pub key: Option<Key>,
    pub queue: Option<Queue>,
    /// The most bytes, and the most documents.
    pub capped: Option<(i64, Option<i64>)>,
    pub closed: bool,
    pub level: String,
    pub action: String,
}

pub struct Key {
    pub kind: String,
    pub segment: Type,
    pub parent: Option<Type>,
}

pub struct Queue {
    pub priority: Option<FieldPath>,
    pub attempts: u32,
    pub back_off_millis: i64,
}

pub struct Step {
    pub to: u32,
    pub each: Option<String>,
    pub change: Change,
}

pub enum Change {
    Nothing,
    Rename(String, String),
    Remove(String),
    Function { forward: ExprPath, back: Option<ExprPath> },
}

#[derive(Default)]
pub struct Index {
    pub keys: Vec<(FieldPath, IndexKey)>,
    pub name: Option<String>,
    pub unique: bool,
    pub sparse: bool,
    pub ttl_seconds: Option<i64>,
    pub partial: Vec<Criterion>,
    pub collation: Option<(String, i32)>,
}

pub enum IndexKey {
    Plain(&'static str),
    Text { weight: i32 },
}

pub struct Bucket {
    pub key: Vec<usize>,
    pub time: usize,
    pub id: Option<usize>,
    pub window_millis: Option<i64>,
    pub retention_millis: Option<i64>,
    pub native: bool,
    pub max: usize,
    /// The stored names of the start, the end, the count and the events.
    pub names: [String; 4],
}

impl Field {
    pub fn name(&self) -> String {
        match &self.member {
            Member::Named(name) => syn::ext::IdentExt::unraw(name).to_string(),
            Member::Unnamed(index) => index.index.to_string(),
        }
    }

    /// Whether the library fills the field, the id aside.
    pub fn is_owned(&self) -> bool {
        self.declared.iter().any(|declared| {
            use Declared::*;
            matches!(declared, Copied | Function { .. } | Total { .. } | Subset { .. } | Role(_))
        })
    }

    pub fn has_role(&self, role: &str) -> bool {
        self.declared.iter().any(|declared| matches!(declared, Declared::Role(own) if *own == role))
    }
}

impl Content {
    pub fn fields(&self) -> &[Field] {
        match self {
            Content::Unit => &[],
            Content::Newtype(fields) | Content::Tuple(fields) | Content::Record(Record { fields, .. }) => fields,
        }
    }
}

impl Record {
    /// The stored fields. Their positions here are their positions in the type's shape.
    pub fn stored(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| !field.skip)
    }

    pub fn position(&self, name: &Ident) -> Option<usize> {
        self.stored().position(|field| field.member == Member::Named(name.clone()))
    }
}

impl Item {
    pub fn fields(&self) -> Vec<&Field> {
        match &self.body {
            Body::Content(content) => content.fields().iter().collect(),
            Body::Enum(variants) => variants.iter().flat_map(|variant| variant.content.fields()).collect(),
            Body::Converted(_) => Vec::new(),
        }
    }
}
