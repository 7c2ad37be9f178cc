//! The grammar that all attributes share: `flag`, `key = value` and `key(arguments)`, separated by commas.

use std::{cell::RefCell, fmt::Display, str::FromStr};

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Attribute, LitInt, LitStr, Meta, Token, parse::Parse, parse::Parser, punctuated::Punctuated};

/// Collects errors, so that all are reported at once.
#[derive(Default)]
pub struct Errors(RefCell<Vec<syn::Error>>);

impl Errors {
    pub fn at(&self, tokens: impl ToTokens, message: impl Display) {
        self.push(syn::Error::new_spanned(tokens, message));
    }

    /// Reports an error, for a parser that has nothing to return.
    pub fn fail<T>(&self, tokens: impl ToTokens, message: impl Display) -> Option<T> {
        self.at(tokens, message);
        None
    }

    pub fn push(&self, error: syn::Error) {
        self.0.borrow_mut().push(error);
    }

    pub fn count(&self) -> usize {
        self.0.borrow().len()
    }

    pub fn is_empty(&self) -> bool {
        self.count() == 0
    }

    pub fn unknown(&self, arg: &Arg, place: &str, known: &[&str]) {
        let advice = advise(&arg.key(), known);
        match &arg.name {
            Some(name) => self.at(name, format!("unknown option `{name}` in {place}; {advice}")),
            None => self.at(arg, format!("expected an option of {place}; {advice}")),
        }
    }

    pub fn into_tokens(self) -> TokenStream {
        self.0.into_inner().into_iter().map(syn::Error::into_compile_error).collect()
    }
}

/// Suggests the nearest of `known`, or lists them.
pub fn advise(given: &str, known: &[&str]) -> String {
    let nearest = known.iter().map(|name| (strsim::damerau_levenshtein(given, name), name)).min();
    match nearest {
        Some((distance, name)) if distance <= given.len().div_ceil(3) => format!("did you mean `{name}`?"),
        _ => format!("write one of: {}", known.join(", ")),
    }
}

#[derive(Clone)]
pub struct Arg {
    pub name: Option<Ident>,
    tokens: Vec<TokenTree>,
}

impl ToTokens for Arg {
    fn to_tokens(&self, out: &mut TokenStream) {
        out.extend(self.tokens.iter().cloned());
    }
}

impl Arg {
    pub fn split(tokens: TokenStream) -> Vec<Arg> {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let parts = tokens.split(|token| is_punct(token, ',')).filter(|part| !part.is_empty());
        let name = |part: &[TokenTree]| if let TokenTree::Ident(name) = &part[0] { Some(name.clone()) } else { None };
        // A macro that declares a model wraps each `$option` in a group without delimiters.
        let opened = |part: &[TokenTree]| match part {
            [TokenTree::Group(group)] if group.delimiter() == Delimiter::None => Self::split(group.stream()),
            _ => vec![Arg { name: name(part), tokens: part.to_vec() }],
        };
        parts.flat_map(opened).collect()
    }

    /// The arguments of `#[name]` or `#[name(..)]`.
    pub fn of(attribute: &Attribute, errors: &Errors) -> Vec<Arg> {
        match &attribute.meta {
            Meta::Path(_) => Vec::new(),
            Meta::List(list) => Self::split(list.tokens.clone()),
            Meta::NameValue(pair) => {
                errors.at(pair.eq_token, format!("write `#[{}(..)]`", pair.path.to_token_stream()));
                Vec::new()
            }
        }
    }

    /// The arguments of every `#[name(..)]`.
    pub fn all(attributes: &[Attribute], name: &str, errors: &Errors) -> Vec<Arg> {
        named(attributes, name).flat_map(|attribute| Self::of(attribute, errors)).collect()
    }

    pub fn key(&self) -> String {
        self.name.as_ref().map(Ident::to_string).unwrap_or_default()
    }

    pub fn is_flag(&self) -> bool {
        self.name.is_some() && self.tokens.len() == 1
    }

    pub fn flag(&self, errors: &Errors) -> bool {
        if !self.is_flag() {
            errors.at(self, format!("`{0}` takes no value; write `{0}`", self.key()));
        }
        true
    }

    /// What stands before and after the first `=`.
    pub fn assignment(&self) -> Option<(TokenStream, TokenStream)> {
        let at = self.tokens.iter().position(|token| is_punct(token, '='))?;
        Some((self.tokens[..at].iter().cloned().collect(), self.tokens[at + 1..].iter().cloned().collect()))
    }

    /// What precedes the final parentheses, and what they hold.
    pub fn call(&self) -> Option<(TokenStream, Vec<Arg>)> {
        match self.tokens.split_last()? {
            (TokenTree::Group(group), head) if group.delimiter() == Delimiter::Parenthesis => {
                Some((head.iter().cloned().collect(), Self::split(group.stream())))
            }
            _ => None,
        }
    }

    fn misspelled<T>(&self, errors: &Errors, example: &str) -> Option<T> {
        errors.fail(self, format!("write `{example}`"))
    }

    pub fn list(&self, errors: &Errors, example: &str) -> Option<Vec<Arg>> {
        let list = self.call().filter(|(_, list)| self.tokens.len() == 2 && !list.is_empty());
        list.map(|(_, list)| list).or_else(|| self.misspelled(errors, example))
    }

    pub fn whole<T: Parse>(&self, errors: &Errors, example: &str) -> Option<T> {
        syn::parse2(self.to_token_stream()).ok().or_else(|| self.misspelled(errors, example))
    }

    pub fn value<T: Parse>(&self, errors: &Errors, example: &str) -> Option<T> {
        match self.assignment().filter(|(_, value)| !value.is_empty() && is_punct(&self.tokens[1], '=')) {
            Some((_, value)) => {
                syn::parse2(value.clone()).ok().or_else(|| errors.fail(value, format!("write `{example}`")))
            }
            None => self.misspelled(errors, example),
        }
    }

    pub fn text(&self, errors: &Errors, example: &str) -> Option<LitStr> {
        self.value(errors, example)
    }

    pub fn number<N: FromStr<Err: Display> + PartialOrd + Display>(&self, errors: &Errors, least: N) -> Option<N> {
        whole_number(&self.value(errors, &format!("{} = 5", self.key()))?, errors, least)
    }

    /// `key = "30s"`, in milliseconds.
    pub fn duration(&self, errors: &Errors) -> Option<i64> {
        let literal = self.text(errors, &format!("{} = \"1h\"", self.key()))?;
        let text = literal.value();
        let (count, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let units = [("s", 1_000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000), ("w", 604_800_000)];
        let millis = units
            .iter()
            .find(|(name, _)| *name == unit)
            .and_then(|(_, millis)| count.parse::<i64>().ok()?.checked_mul(*millis));
        millis.or_else(|| errors.fail(literal, "write a whole number and a unit (s, m, h, d or w), such as \"1h\""))
    }
}

pub fn whole_number<N: FromStr<Err: Display> + PartialOrd + Display>(
    literal: &LitInt,
    errors: &Errors,
    least: N,
) -> Option<N> {
    let number = literal.base10_parse().ok().filter(|number| *number >= least);
    number.or_else(|| errors.fail(literal, format!("write a whole number of at least {least}")))
}

pub fn named<'a>(attributes: &'a [Attribute], name: &'a str) -> impl Iterator<Item = &'a Attribute> {
    attributes.iter().filter(move |attribute| attribute.path().is_ident(name))
}

/// The one `#[name]`, if there is one.
pub fn single<'a>(attributes: &'a [Attribute], name: &'a str, errors: &Errors) -> Option<&'a Attribute> {
    if let Some(second) = named(attributes, name).nth(1) {
        errors.at(second, format!("`#[{name}]` stands twice; merge them"));
    }
    named(attributes, name).next()
}

/// Reports every option that is given twice, except those that may repeat.
pub fn refuse_repeats(args: &[Arg], repeatable: &[&str], errors: &Errors) {
    for (at, arg) in args.iter().enumerate() {
        if arg.name.is_some()
            && !repeatable.contains(&arg.key().as_str())
            && args[..at].iter().any(|earlier| earlier.name == arg.name)
        {
            errors.at(&arg.name, format!("`{}` is given twice; remove one", arg.key()));
        }
    }
}

fn is_punct(token: &TokenTree, wanted: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == wanted)
}

/// Field names joined by dots: `contact.email`.
#[derive(Clone)]
pub struct FieldPath(pub Vec<Ident>);

impl Parse for FieldPath {
    fn parse(input: syn::parse::ParseStream<'_>) -> syn::Result<Self> {
        Ok(Self(Punctuated::<Ident, Token![.]>::parse_separated_nonempty(input)?.into_iter().collect()))
    }
}

/// A model, and perhaps one of its fields: `Order` or `Order.total`.
pub struct ModelPath(pub syn::Path, pub Option<FieldPath>);

impl Parse for ModelPath {
    fn parse(input: syn::parse::ParseStream<'_>) -> syn::Result<Self> {
        let model = input.parse()?;
        Ok(Self(model, input.parse::<Option<Token![.]>>()?.map(|_| input.parse()).transpose()?))
    }
}

/// `"old" => "new"`.
pub fn arrow(arg: &Arg) -> Option<(LitStr, LitStr)> {
    let parser = |input: syn::parse::ParseStream<'_>| {
        let from = input.parse()?;
        input.parse::<Token![=>]>()?;
        Ok((from, input.parse()?))
    };
    parser.parse2(arg.to_token_stream()).ok()
}
