//! Attaches the README and the book as doctests, so that every example in them compiles.

#[cfg(doctest)]
mod book;
