use std::any::TypeId;

use super::{Form, Plain};
use crate::{
    Id, Identified,
    codec::{CodecError, Fields, Reader, Stored, Tag, Writer},
    query::kind,
    schema::{FieldShape, Shape, StructShape},
};

/// `#[reference(dbref)]`: an id stored as `{$ref, $id}`.
pub struct DbRef;

impl<M: Identified> Form<Id<M>> for DbRef {
    type Kind = kind::Exact;

    fn shape() -> Shape {
        Shape::Struct(
            const {
                &StructShape {
                    name: "DbRef",
                    type_id: TypeId::of::<(DbRef, M)>(),
                    fields: &[
                        FieldShape { name: "$ref", key: "$ref", shape: String::shape, ..FieldShape::PLAIN },
                        FieldShape { name: "$id", key: "$id", shape: M::Key::shape, ..FieldShape::PLAIN },
                    ],
                    ..StructShape::PLAIN
                }
            },
        )
    }

    fn read(tag: Tag, input: &mut Reader<'_>) -> Result<Id<M>, CodecError> {
        let mut fields = Fields::<2>::open(tag, input, |key| match key {
            b"$ref" => 0,
            b"$id" => 1,
            _ => usize::MAX,
        })?;
        if fields.field::<Plain, String>(0, "$ref\0")? != (M::model().collection)() {
            return Err(CodecError::invalid("a DBRef to the declared model's collection"));
        }
        fields.field::<Plain, Id<M>>(1, "$id\0")
    }

    fn write(value: &Id<M>, out: &mut Writer) -> Result<Tag, CodecError> {
        let start = out.open()?;
        out.entry("$ref", |out| out.text(&(M::model().collection)()))?;
        out.entry("$id", |out| value.write(out))?;
        out.close(start, Tag::DOCUMENT)
    }
}
