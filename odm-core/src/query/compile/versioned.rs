//! Filters and expressions for a collection that holds documents of other versions too.

use super::{Match, expression};
use crate::{
    bson::{Bson, Document, bson},
    schema::version::{Origin, Versions},
};

/// A filter as it reads on documents of one version.
pub(crate) struct Translated {
    pub filter: Match,
    /// If not, the filter uses a path that a step produces, and lets through more than it should.
    pub exact: bool,
}

impl Versions {
    pub(crate) fn is_one_of(&self, versions: impl IntoIterator<Item = u32>) -> Match {
        Match::one_of(self.key, Self::stored_values(versions))
    }

    pub(crate) fn translate(&self, filter: &Match, version: u32) -> Translated {
        let mut exact = true;
        let filter = self.translate_tree(filter, version, &mut exact);
        Translated { filter, exact }
    }

    fn translate_tree(&self, filter: &Match, version: u32, exact: &mut bool) -> Match {
        let mut leaf = filter.clone();
        let translated = match &mut leaf {
            Match::And(parts) => {
                return Match::all(
                    parts.iter().map(|part| self.translate_tree(part, version, exact)).collect::<Vec<_>>(),
                );
            }
            Match::Or(parts) => {
                return Match::any(
                    parts.iter().map(|part| self.translate_tree(part, version, exact)).collect::<Vec<_>>(),
                );
            }
            Match::Op { key, .. } | Match::Near { key, .. } => self.path_in(key, version).map(|path| *key = path),
            Match::Raw { fragment, .. } => self.translate_query(fragment, version).map(|query| *fragment = query),
        };
        *exact &= translated.is_some();
        translated.map_or(Match::TRUE, |()| leaf)
    }

    fn path_in(&self, path: &str, version: u32) -> Option<String> {
        match self.origin(path, version) {
            Origin::At(path) => Some(path),
            Origin::Produced => None,
        }
    }

    fn translate_query(&self, query: &Document, version: u32) -> Option<Document> {
        let translate = |(key, value): (&String, &Bson)| match (key.as_str(), value) {
            ("$and" | "$or" | "$nor", Bson::Array(parts)) => {
                let parts = parts.iter().map(|part| self.translate_query(part.as_document()?, version).map(Bson::from));
                Some((key.clone(), parts.collect::<Option<_>>()?))
            }
            ("$expr", _) => Some((key.clone(), self.translate_expression(value, version)?)),
            ("$text" | "$comment", _) => Some((key.clone(), value.clone())),
            _ if key.starts_with('$') => None,
            _ => Some((self.path_in(key, version)?, value.clone())),
        };
        query.iter().map(translate).collect()
    }

    pub(crate) fn translate_expression(&self, expression: &Bson, version: u32) -> Option<Bson> {
        match expression {
            Bson::String(name) if name.starts_with("$$ROOT") || name.starts_with("$$CURRENT") => None,
            _ if let Some(path) = expression::as_path(expression) => {
                Some(format!("${}", self.path_in(path, version)?).into())
            }
            Bson::Array(items) => items.iter().map(|item| self.translate_expression(item, version)).collect(),
            Bson::Document(fields) if !fields.contains_key("$literal") => {
                let fields =
                    fields.iter().map(|(key, value)| Some((key.clone(), self.translate_expression(value, version)?)));
                fields.collect::<Option<Document>>().map(Bson::from)
            }
            constant => Some(constant.clone()),
        }
    }

    /// An expression that reads each of `others` where that version keeps the value.
    pub(crate) fn across(&self, expression: Bson, others: &[u32]) -> Bson {
        others.iter().fold(expression.clone(), |otherwise, version| {
            match self.translate_expression(&expression, *version).filter(|translated| *translated != expression) {
                Some(translated) => {
                    let is_version = bson!({ "$eq": [{ "$ifNull": [format!("${}", self.key), 1] }, *version as i32] });
                    bson!({ "$cond": [is_version, translated, otherwise] })
                }
                None => otherwise,
            }
        })
    }
}
