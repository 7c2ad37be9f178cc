use std::{
    borrow::Cow,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use crate::{
    codec::{CodecError, Reader, Stored, Tag, Writer},
    query::kind,
    schema::Shape,
};

macro_rules! strings {
    ($($type:ty),*) => {$(
        impl Stored for $type {
            type Kind = kind::Text;
            #[inline]
            fn shape() -> Shape {
                Shape::Scalar(Tag::STRING)
            }
            #[inline(always)]
            fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
                Self::read_key(input.text(tag)?)
            }
            #[inline]
            fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
                out.text(self)
            }
            #[inline]
            fn read_key(key: &str) -> Result<Self, CodecError> {
                Ok(key.to_owned().into())
            }
            #[inline]
            fn key(&self) -> Result<Cow<'_, str>, CodecError> {
                Ok(Cow::Borrowed(self))
            }
        }
    )*};
}

strings!(String, Box<str>, Arc<str>, Cow<'static, str>);

macro_rules! parsed {
    ($($type:ty: $kind:ident, $shape:expr, $expected:literal, $zero:literal;)*) => {$(
        impl Stored for $type {
            type Kind = kind::$kind;
            fn shape() -> Shape {
                $shape
            }
            fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Self, CodecError> {
                input.text(tag)?.parse().map_err(|_| CodecError::invalid($expected))
            }
            fn write(&self, out: &mut Writer) -> Result<Tag, CodecError> {
                out.text(&self.to_string())
            }
            fn placeholder() -> Option<Self> {
                $zero.parse().ok()
            }
        }
    )*};
}

parsed! {
    char: Ordered, Shape::Char, "one character", " ";
    IpAddr: Exact, Shape::Scalar(Tag::STRING), "an IP address", "0.0.0.0";
    Ipv4Addr: Exact, Shape::Scalar(Tag::STRING), "an IPv4 address", "0.0.0.0";
    Ipv6Addr: Exact, Shape::Scalar(Tag::STRING), "an IPv6 address", "::";
    SocketAddr: Exact, Shape::Scalar(Tag::STRING), "an IP address and a port", "0.0.0.0:0";
}
