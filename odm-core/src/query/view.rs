//! Views: structs that show part of a stored type, so that only that part is fetched.

use super::{
    Field, Path, Step,
    compile::join,
    kind::{Always, Maybe},
};
use crate::{
    codec::{CodecError, Problem, Raw, Reader, Stored, Tag, Writer, splice, value::with_raw},
    schema::{ListKind, Shape},
};

/// Some of the fields of `Self::Of`. Derive it with [`View`](macro@crate::View).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a view",
    note = "add `#[derive(View)]` and `#[odm(of = Model)]` to it"
)]
pub trait View: Sized + Send + 'static {
    /// The type that the view shows.
    type Of: Stored;

    /// Adds the view's fields to `projection`, and returns its decoder.
    #[doc(hidden)]
    fn reading(projection: &mut Projection) -> Reading<Self>;
}

#[doc(hidden)]
pub type Reading<V> = Box<dyn Fn(Raw<'_>) -> Result<V, CodecError> + Send + Sync>;

#[doc(hidden)]
#[derive(Default)]
pub struct Projection {
    pub(crate) paths: Vec<(String, Option<i64>)>,
    /// Where the view that is being added stands.
    prefix: String,
    /// Whether that place is fetched whole already.
    covered: bool,
}

impl Projection {
    /// Runs `inside` at `path`. What has another spelling or a default is fetched whole.
    fn enter<R>(&mut self, path: &Path, whole: bool, slice: Option<i64>, inside: impl FnOnce(&mut Self) -> R) -> R {
        let outer = (self.prefix.clone(), self.covered);
        for (at, step) in path.steps.iter().enumerate() {
            let (Step::Field(field), is_last) = (step, at + 1 == path.steps.len()) else {
                // A variant is known by its tag, so its enum is fetched whole.
                self.paths.extend((!self.covered).then(|| (self.prefix.clone(), None)));
                self.covered = true;
                continue;
            };
            let is_plain = field.aliases.is_empty() && field.default.is_none() && !step.shape().is_optional();
            let is_lone = matches!(step.shape().required(), Shape::List { kind: ListKind::OneOrMany, .. });
            if !self.covered && (!is_plain || is_lone || is_last && whole) {
                let keys = if field.flatten {
                    vec![self.prefix.clone()]
                } else {
                    field.keys().map(|key| join(&self.prefix, key)).collect()
                };
                self.paths.extend(keys.into_iter().map(|key| (key, slice.filter(|_| is_last))));
                self.covered = true;
            }
            if !field.flatten {
                self.prefix = join(&self.prefix, field.key);
            }
        }
        let result = inside(self);
        (self.prefix, self.covered) = outer;
        result
    }
}

/// Reads the value that a read of the whole would give at `steps`, unless that is `None`.
/// `owner` is the outermost type that reads the document `value`.
pub(crate) fn read_at<T>(
    owner: Shape,
    steps: &[Step],
    value: Raw<'_>,
    read: &dyn Fn(Raw<'_>) -> Result<T, CodecError>,
) -> Result<Option<T>, CodecError> {
    if let [Step::Variant(shape, index), rest @ ..] = steps {
        let variant = &shape.variants[*index];
        let name = variant.tag_key().map(|tag| value.get(tag)).transpose()?;
        if name.is_some_and(|name| !name.and_then(Raw::text).is_some_and(|name| variant.names.contains(&name))) {
            return Ok(None);
        }
        let content = variant.content_keys().iter().find_map(|key| value.get(key).transpose()).transpose()?;
        return match content {
            Some(content) => read_at(variant.content_shape(), rest, content, read),
            None if variant.content_keys().is_empty() => read_at(owner, rest, value, read),
            None => Ok(None),
        };
    }
    let [Step::Field(field), rest @ ..] = steps else {
        return read(value).map(Some);
    };
    if field.flatten {
        if field.keys_of_some().is_some_and(|keys| keys.iter().all(|key| matches!(value.get(key), Ok(None)))) {
            return Ok(None);
        }
        if !(field.shape)().has_free_keys() {
            return read_at(owner, rest, value, read);
        }
        let (body, mut entries) = (Reader::new(value.bytes, 0).body()?.rest(), Writer::default());
        splice::rewrite(value, &mut entries, |entry, _| Ok(!owner.declares(entry.name()?, body)), |_| Ok(()))?;
        return read(Raw::document(entries.bytes())).map(Some);
    }
    let inner = |value: Raw<'_>| match (field.shape)() {
        Shape::Optional { sentinels, .. }
            if value.tag == Tag::NULL || sentinels.iter().any(|none| none.matches(value)) =>
        {
            Ok(None)
        }
        shape => read_at(shape, rest, value, read),
    };
    let stored = field.keys().find_map(|key| value.get(key).transpose()).transpose()?;
    let result = match (stored, field.default.filter(|_| stored.is_none())) {
        (Some(stored), _) => inner(stored),
        (None, Some(default)) => with_raw(&default()?, inner)?,
        (None, None) if (field.shape)().is_optional() => Ok(None),
        (None, None) if field.may_be_missing() => inner(Raw { tag: Tag::NULL, bytes: &[] }),
        (None, None) => Err(Problem::Missing.into()),
    };
    result.map_err(|error| error.at(field.key))
}

/// The first `len` elements of an array, or the last if `len` is negative. A pipeline leaves this to the client.
fn sliced<T>(
    list: Raw<'_>,
    len: Option<i64>,
    read: impl FnOnce(Raw<'_>) -> Result<T, CodecError>,
) -> Result<T, CodecError> {
    let Some(len) = len.filter(|_| list.tag == Tag::ARRAY) else { return read(list) };
    let (count, wanted) = (list.elements()?.count(), len.unsigned_abs() as usize);
    let mut out = Writer::default();
    let start = out.open()?;
    for item in list.elements()?.skip(if len < 0 { count.saturating_sub(wanted) } else { 0 }).take(wanted) {
        out.put(item?.whole);
    }
    let tag = out.close(start, Tag::ARRAY)?;
    read(Raw { tag, bytes: out.bytes() })
}

/// A view's field that can show a `T` of presence `O`.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "a `{Self}` cannot show this `{T}`",
    note = "a view's field has its source's type; if that is another view, add `#[odm(view)]`"
)]
pub trait Shows<T, O>: Sized {
    fn show(value: Option<T>) -> Option<Self>;
}

#[diagnostic::do_not_recommend]
impl<T> Shows<T, Always> for T {
    fn show(value: Option<T>) -> Option<T> {
        value
    }
}

#[diagnostic::do_not_recommend]
impl<T, O> Shows<T, O> for Option<T> {
    fn show(value: Option<T>) -> Option<Self> {
        Some(value)
    }
}

/// A view's field that holds views of a `T` of presence `O`.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "a `{Self}` is no view of this `{T}`",
    note = "use a view of it, in the same `Option` or `Vec`"
)]
pub trait Nests<T, O>: Sized + 'static {
    const NONE: fn() -> Option<Self> = || None;
    fn nested(projection: &mut Projection) -> Reading<Self>;
}

#[diagnostic::do_not_recommend]
impl<V: View> Nests<V::Of, Always> for V {
    fn nested(projection: &mut Projection) -> Reading<V> {
        V::reading(projection)
    }
}

#[diagnostic::do_not_recommend]
impl<T, V: Nests<T, Always>> Nests<T, Maybe> for Option<V> {
    const NONE: fn() -> Option<Self> = || Some(None);
    fn nested(projection: &mut Projection) -> Reading<Self> {
        let read = V::nested(projection);
        Box::new(move |value| read(value).map(Some))
    }
}

#[diagnostic::do_not_recommend]
impl<T, V: Nests<T, Always>> Nests<Vec<T>, Always> for Vec<V> {
    fn nested(projection: &mut Projection) -> Reading<Self> {
        let read = V::nested(projection);
        Box::new(move |list| match list.tag {
            Tag::ARRAY => {
                list.elements()?.enumerate().map(|(at, item)| read(item?.value).map_err(|error| error.at(at))).collect()
            }
            _ => Ok(vec![read(list)?]),
        })
    }
}

#[doc(hidden)]
pub fn shown<V: Shows<T, O>, M, T: 'static, K, O, A>(
    field: Field<M, T, K, O, A>,
    slice: Option<i64>,
    projection: &mut Projection,
) -> Reading<V> {
    let Field { path, read, .. } = field;
    projection.enter(&path, true, slice, |_| ());
    Box::new(move |document| {
        let value = read_at((path.root)(), &path.steps, document, &|value| sliced(value, slice, read))?;
        V::show(value).ok_or_else(|| CodecError::from(Problem::Missing).at(&path))
    })
}

#[doc(hidden)]
pub fn nested<V: Nests<T, O>, M, T, K, O, A>(
    field: Field<M, T, K, O, A>,
    slice: Option<i64>,
    projection: &mut Projection,
) -> Reading<V> {
    let path = field.path;
    let read = projection.enter(&path, slice.is_some(), slice, V::nested);
    Box::new(move |document| {
        let value = read_at((path.root)(), &path.steps, document, &|value| sliced(value, slice, &read))?;
        value.or_else(V::NONE).ok_or_else(|| CodecError::from(Problem::Missing).at(&path))
    })
}
