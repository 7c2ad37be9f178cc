use std::fmt;

/// The BSON type of a value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tag(pub(crate) u8);

macro_rules! tags {
    ($($name:ident = $byte:literal $alias:literal,)*) => {
        impl Tag {
            $(#[doc = concat!("`", $alias, "`")] pub const $name: Tag = Tag($byte);)*

            /// The server's name for the type, as in `$type` and `bsonType`.
            pub fn alias(self) -> &'static str {
                match self.0 {
                    $($byte => $alias,)*
                    0 => "object",
                    _ => "unknown",
                }
            }
        }
    };
}

tags! {
    DOUBLE = 0x01 "double",
    STRING = 0x02 "string",
    DOCUMENT = 0x03 "object",
    ARRAY = 0x04 "array",
    BINARY = 0x05 "binData",
    UNDEFINED = 0x06 "undefined",
    OBJECT_ID = 0x07 "objectId",
    BOOL = 0x08 "bool",
    DATE = 0x09 "date",
    NULL = 0x0A "null",
    REGEX = 0x0B "regex",
    DB_POINTER = 0x0C "dbPointer",
    CODE = 0x0D "javascript",
    SYMBOL = 0x0E "symbol",
    CODE_WITH_SCOPE = 0x0F "javascriptWithScope",
    INT32 = 0x10 "int",
    TIMESTAMP = 0x11 "timestamp",
    INT64 = 0x12 "long",
    DECIMAL = 0x13 "decimal",
    MAX_KEY = 0x7F "maxKey",
    MIN_KEY = 0xFF "minKey",
}

impl Tag {
    /// The remaining fields of the enclosing document, which a flattened value reads as its own.
    /// No stored element has this type: zero ends a document.
    pub(crate) const INLINE: Tag = Tag(0);
}

impl fmt::Debug for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.alias())
    }
}
