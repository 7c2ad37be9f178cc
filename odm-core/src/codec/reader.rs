use super::{CodecError, Element, Elements, Form, MAX_DEPTH, Problem, Raw, Tag};
use crate::schema::ShapeFn;

/// A position in BSON bytes. Every read checks its bounds.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub(super) rest: &'a [u8],
    pub(super) depth: u32,
    pub(super) enclosing: Option<&'a Enclosing<'a>>,
    /// Whether a whole double is refused as an integer, so that a later untagged variant gets it.
    pub(super) keeps_doubles: bool,
}

/// The document that flattened values share, and the outermost type that reads it.
pub(crate) struct Enclosing<'a> {
    pub(super) shape: ShapeFn,
    pub(super) body: &'a [u8],
}

#[cold]
pub(super) fn malformed() -> CodecError {
    Problem::Malformed.into()
}

#[inline]
pub(super) fn utf8(bytes: &[u8]) -> Result<&str, CodecError> {
    smoothutf8::from_utf8(bytes).ok_or_else(malformed)
}

/// Looks at eight bytes at a time. Keys are too short for `memchr` to repay its call.
#[inline(always)]
fn first_nul(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let (words, tail) = bytes.as_chunks();
    for (at, word) in words.iter().map(|word| u64::from_le_bytes(*word)).enumerate() {
        let nuls = word.wrapping_sub(ONES) & !word & (ONES << 7);
        if nuls != 0 {
            return Some(at * 8 + nuls.trailing_zeros() as usize / 8);
        }
    }
    tail.iter().position(|&byte| byte == 0).map(|at| words.len() * 8 + at)
}

impl<'a> Reader<'a> {
    #[inline]
    pub(crate) fn new(rest: &'a [u8], depth: u32) -> Self {
        let enclosing = None;
        Self { rest, depth, enclosing, keeps_doubles: false }
    }

    /// What has not been consumed.
    pub(crate) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub(super) fn take(&mut self, len: usize) -> Result<&'a [u8], CodecError> {
        let (head, rest) = self.rest.split_at_checked(len).ok_or_else(malformed)?;
        self.rest = rest;
        Ok(head)
    }

    #[inline]
    pub(super) fn fixed<const N: usize>(&mut self) -> Result<[u8; N], CodecError> {
        let (head, rest) = self.rest.split_first_chunk().ok_or_else(malformed)?;
        self.rest = rest;
        Ok(*head)
    }

    #[inline]
    fn length(&mut self) -> Result<usize, CodecError> {
        usize::try_from(i32::from_le_bytes(self.fixed()?)).map_err(|_| malformed())
    }

    #[inline]
    fn terminated(&mut self, len: usize) -> Result<&'a [u8], CodecError> {
        match self.take(len)? {
            [content @ .., 0] => Ok(content),
            _ => Err(malformed()),
        }
    }

    #[inline(always)]
    pub(super) fn c_string(&mut self) -> Result<&'a [u8], CodecError> {
        let (content, rest) = self.rest.split_at(first_nul(self.rest).ok_or_else(malformed)?);
        self.rest = &rest[1..];
        Ok(content)
    }

    #[inline]
    pub(super) fn text_bytes(&mut self, tag: Tag) -> Result<&'a [u8], CodecError> {
        if tag != Tag::STRING {
            return Err(CodecError::wrong_type("a string", tag));
        }
        let len = self.length()?;
        self.terminated(len)
    }

    /// Consumes a string without copying it.
    #[inline]
    pub fn text(&mut self, tag: Tag) -> Result<&'a str, CodecError> {
        utf8(self.text_bytes(tag)?)
    }

    /// Consumes binary data, and returns its subtype and bytes.
    pub fn binary(&mut self, tag: Tag) -> Result<(u8, &'a [u8]), CodecError> {
        if tag != Tag::BINARY {
            return Err(CodecError::wrong_type("binary data", tag));
        }
        let len = self.length()?;
        let [subtype] = self.fixed()?;
        let mut content = Reader::new(self.take(len)?, self.depth);
        // The obsolete subtype 2 repeats the length inside the content.
        if subtype == 2 && content.length()? != content.rest.len() {
            return Err(malformed());
        }
        Ok((subtype, content.rest))
    }

    /// Consumes a document or array, and returns a reader over its elements.
    #[inline(always)]
    pub(crate) fn body(&mut self) -> Result<Reader<'a>, CodecError> {
        if self.depth > MAX_DEPTH {
            return Err(Problem::TooDeep.into());
        }
        let len = self.length()?.checked_sub(4).ok_or_else(malformed)?;
        Ok(Reader::new(self.terminated(len)?, self.depth + 1))
    }

    /// A reader over the fields of a document, whether it is nested or flattened.
    #[inline]
    pub(super) fn document(&mut self, tag: Tag) -> Result<Reader<'a>, CodecError> {
        match tag {
            Tag::DOCUMENT => self.body(),
            Tag::INLINE => Ok(*self),
            other => Err(CodecError::wrong_type("a document", other)),
        }
    }

    /// The fields that a map reads: all of them, or when flattened those that nothing else declares.
    #[inline]
    pub(super) fn entries(
        &mut self,
        tag: Tag,
        mut each: impl FnMut(&'a str, Tag, &mut Reader<'a>) -> Result<(), CodecError>,
    ) -> Result<(), CodecError> {
        let mut body = self.document(tag)?;
        let enclosing = body.enclosing.take();
        while let Some((tag, key)) = body.header()? {
            let key = utf8(key)?;
            if enclosing.is_some_and(|outer| (outer.shape)().declares(key, outer.body)) {
                body.skip(tag)?;
            } else {
                each(key, tag, &mut body).map_err(|error| error.at(key))?;
            }
        }
        Ok(())
    }

    #[doc(hidden)]
    #[inline]
    pub fn items(&mut self, tag: Tag) -> Result<Items<'a>, CodecError> {
        if tag != Tag::ARRAY {
            return Err(CodecError::wrong_type("an array", tag));
        }
        Ok(Items { body: self.body()?, index: 0 })
    }

    /// Consumes the next element's type and key.
    #[inline(always)]
    pub(super) fn header(&mut self) -> Result<Option<(Tag, &'a [u8])>, CodecError> {
        match self.rest {
            [] => Ok(None),
            [0, ..] => Err(malformed()),
            [tag, rest @ ..] => {
                self.rest = rest;
                Ok(Some((Tag(*tag), self.c_string()?)))
            }
        }
    }

    /// Consumes the next element's type and key if the key is `key`, which ends in NUL.
    #[inline(always)]
    pub(super) fn enter(&mut self, key: &str) -> Option<Tag> {
        let (&tag, rest) = self.rest.split_first()?;
        self.rest = rest.strip_prefix(key.as_bytes()).filter(|_| tag != 0)?;
        Some(Tag(tag))
    }

    /// Consumes a value without decoding it.
    #[inline(always)]
    pub(crate) fn skip(&mut self, tag: Tag) -> Result<Raw<'a>, CodecError> {
        let mut peek = *self;
        let len = match tag {
            Tag::NULL | Tag::UNDEFINED | Tag::MIN_KEY | Tag::MAX_KEY => 0,
            Tag::BOOL => 1,
            Tag::INT32 => 4,
            Tag::DOUBLE | Tag::INT64 | Tag::DATE | Tag::TIMESTAMP => 8,
            Tag::OBJECT_ID => 12,
            Tag::DECIMAL => 16,
            Tag::STRING | Tag::CODE | Tag::SYMBOL => peek.length()? + 4,
            Tag::DOCUMENT | Tag::ARRAY | Tag::CODE_WITH_SCOPE => peek.length()?,
            Tag::BINARY => peek.length()? + 5,
            Tag::DB_POINTER => peek.length()? + 16,
            Tag::REGEX => peek.c_string()?.len() + peek.c_string()?.len() + 2,
            _ => return Err(malformed()),
        };
        Ok(Raw { tag, bytes: self.take(len)? })
    }

    #[inline(always)]
    pub(super) fn element(&mut self) -> Result<Option<Element<'a>>, CodecError> {
        let start = self.rest;
        let Some((tag, key)) = self.header()? else {
            return Ok(None);
        };
        let value = self.skip(tag)?;
        let whole = &start[..start.len() - self.rest.len()];
        Ok(Some(Element { key, value, whole }))
    }

    /// Room for the remaining elements, guessed from the next one's size. Never more than the bytes allow.
    #[inline]
    pub(super) fn capacity_for<T>(mut self) -> usize {
        // A tiny first element must not reserve room for a great many large ones.
        const MOST_RESERVED: usize = 1 << 20;
        let len = self.rest.len();
        match self.element() {
            Ok(Some(first)) => len.div_ceil(first.whole.len()).min(MOST_RESERVED / size_of::<T>().max(1)),
            _ => 0,
        }
    }

    pub(crate) fn elements(self) -> Elements<'a> {
        Elements(self)
    }

    /// Reads a value that shares this reader's document, and moves past what it took in order.
    #[inline]
    pub(crate) fn inline<F: Form<T>, T>(&mut self, shape: ShapeFn, body: &[u8]) -> Result<T, CodecError> {
        let here = Enclosing { shape, body };
        let mut inner = *self;
        inner.enclosing = inner.enclosing.or(Some(&here));
        let value = F::read(Tag::INLINE, &mut inner)?;
        self.rest = &self.rest[self.rest.len() - inner.rest.len()..];
        Ok(value)
    }
}

/// The elements of an array, read in order.
pub struct Items<'a> {
    body: Reader<'a>,
    index: usize,
}

impl Items<'_> {
    /// The next element, if there is one.
    #[inline(always)]
    pub fn next_item<F: Form<T>, T>(&mut self) -> Result<Option<T>, CodecError> {
        let Some((tag, _)) = self.body.header()? else {
            return Ok(None);
        };
        let item = F::read(tag, &mut self.body).map_err(|error| error.at(self.index))?;
        self.index += 1;
        Ok(Some(item))
    }

    /// The next element of a tuple.
    pub fn required<F: Form<T>, T>(&mut self) -> Result<T, CodecError> {
        self.next_item::<F, T>()?.ok_or_else(|| CodecError::from(Problem::Missing).at(self.index))
    }

    /// Checks that a tuple has no further elements.
    pub fn finish<T>(self, value: T) -> Result<T, CodecError> {
        match self.body.rest {
            [] => Ok(value),
            _ => Err(CodecError::invalid("an array with fewer elements")),
        }
    }

    #[inline]
    pub(super) fn capacity_for<T>(&self) -> usize {
        self.body.capacity_for::<T>()
    }
}
