use crate::bson::{Bson, Document, doc};

/// The radius that the server takes the earth to have, in meters.
const EARTH_RADIUS: f64 = 6_378_100.0;

/// A filter in the query language, with negation pushed down to the leaves.
#[derive(Clone, PartialEq)]
pub(crate) enum Match {
    And(Vec<Match>),
    Or(Vec<Match>),
    /// `{key: {operator: operand}}`. The key is empty for an array element itself.
    Op {
        key: String,
        operator: &'static str,
        operand: Bson,
        negated: bool,
    },
    Near {
        key: String,
        center: [f64; 2],
        meters: f64,
    },
    Raw {
        fragment: Document,
        negated: bool,
    },
}

impl Match {
    pub const TRUE: Match = Match::And(Vec::new());
    pub const FALSE: Match = Match::Or(Vec::new());

    pub fn op(key: &str, operator: &'static str, operand: impl Into<Bson>) -> Self {
        Match::Op { key: key.to_owned(), operator, operand: operand.into(), negated: false }
    }

    pub fn exists(key: &str) -> Self {
        Self::op(key, "$exists", true)
    }

    pub fn raw(fragment: Document) -> Self {
        Match::Raw { fragment, negated: false }
    }

    /// The value at `key`, if there is one, passes a `$jsonSchema`.
    pub fn schema_at(key: &str, schema: Document) -> Self {
        let keys = key.rsplit('.').filter(|key| !key.is_empty());
        Self::raw(doc! { "$jsonSchema": keys.fold(schema, |inner, key| doc! { "properties": { key: inner } }) })
    }

    /// `$in` takes a regular expression for a pattern and refuses documents that look like operators.
    pub fn one_of(key: &str, mut values: Vec<Bson>) -> Self {
        let needs_eq = |value: &mut Bson| match value {
            Bson::Document(fields) => fields.keys().any(|key| key.starts_with('$')),
            other => matches!(other, Bson::RegularExpression(_)),
        };
        let singles: Vec<_> = values.extract_if(.., needs_eq).map(|value| Self::op(key, "$eq", value)).collect();
        let listed = match values.len() {
            0 => Self::FALSE,
            1 => Self::op(key, "$eq", values.swap_remove(0)),
            _ => Self::op(key, "$in", values),
        };
        if singles.is_empty() { listed } else { Self::any(singles.into_iter().chain([listed])) }
    }

    pub fn all(parts: impl IntoIterator<Item = Match>) -> Self {
        let mut all = Vec::new();
        for part in parts {
            match part {
                Match::And(inner) => all.extend(inner),
                part if part == Self::FALSE => return part,
                part => all.push(part),
            }
        }
        if all.len() == 1 { all.swap_remove(0) } else { Match::And(all) }
    }

    pub fn any(parts: impl IntoIterator<Item = Match>) -> Self {
        let mut any = Vec::new();
        for part in parts {
            match part {
                Match::Or(inner) => any.extend(inner),
                part if part == Self::TRUE => return part,
                part => any.push(part),
            }
        }
        if any.len() == 1 { any.swap_remove(0) } else { Match::Or(any) }
    }

    pub fn and(self, other: Match) -> Self {
        if other == Self::TRUE { self } else { Self::all([self, other]) }
    }

    pub fn or(self, other: Match) -> Self {
        Self::any([self, other])
    }

    pub fn negated(self) -> Self {
        match self {
            Match::And(parts) => Self::any(parts.into_iter().map(Self::negated)),
            Match::Or(parts) => Self::all(parts.into_iter().map(Self::negated)),
            Match::Op { key, operator, operand, negated } => Match::Op { key, operator, operand, negated: !negated },
            Match::Raw { fragment, negated } => Match::Raw { fragment, negated: !negated },
            Match::Near { key, center, meters } => within_circle(&key, center, meters).negated(),
        }
    }

    /// The parts that must all hold.
    pub fn conjuncts(&self) -> &[Match] {
        match self {
            Match::And(parts) => parts,
            only => std::slice::from_ref(only),
        }
    }

    /// Has the server return the nearest first, which only a plain `find` can.
    pub fn nearest_first(self) -> Self {
        let Some(at) = self.conjuncts().iter().position(|part| matches!(part, Match::Near { .. })) else {
            return self;
        };
        Self::all(self.conjuncts().iter().enumerate().map(|(index, part)| match part {
            Match::Near { key, center, meters } if index == at => {
                let geometry = doc! { "type": "Point", "coordinates": center.to_vec() };
                Self::op(key, "$nearSphere", doc! { "$geometry": geometry, "$maxDistance": meters })
            }
            other => other.clone(),
        }))
    }

    pub fn render(self) -> Document {
        // The server's shortcut for one id recognises it only without the `$eq`.
        if let Match::Op { key, operator: "$eq", operand, negated: false } = &self
            && key == "_id"
            && !matches!(operand, Bson::Document(_) | Bson::RegularExpression(_))
        {
            return single(key, operand.clone());
        }
        let (mut query, mut apart) = (Document::new(), Vec::new());
        self.render_into(&mut query, &mut apart);
        if !apart.is_empty() {
            query.insert("$and", apart);
        }
        query
    }

    /// What would collide with a key already in `query` goes to `apart`.
    fn render_into(self, query: &mut Document, apart: &mut Vec<Document>) {
        let fragment = match self {
            Match::And(parts) => return parts.into_iter().for_each(|part| part.render_into(query, apart)),
            Match::Near { key, center, meters } => {
                return within_circle(&key, center, meters).render_into(query, apart);
            }
            Match::Op { key, operator, operand, negated } => {
                let (operator, operand) = match (negated, operator) {
                    (false, _) => (operator, operand),
                    // The server refuses a regular expression after `$ne`.
                    (true, "$eq") if !matches!(operand, Bson::RegularExpression(_)) => ("$ne", operand),
                    (true, "$in") => ("$nin", operand),
                    (true, "$exists") => (operator, false.into()),
                    (true, _) => ("$not", single(operator, operand).into()),
                };
                let shares_key = |operator: &str| !operator.starts_with("$geo") && !operator.starts_with("$near");
                match query.get_mut(&key) {
                    None => drop(query.insert(key, single(operator, operand))),
                    Some(Bson::Document(operators))
                        if shares_key(operator)
                            && operators.keys().all(|other| other != operator && shares_key(other)) =>
                    {
                        operators.insert(operator, operand);
                    }
                    Some(_) => apart.push(single(&key, single(operator, operand))),
                }
                return;
            }
            // Every document has an id, and the planner answers this without reading any.
            Match::Or(parts) if parts.is_empty() => {
                return Self::op("_id", "$in", Vec::<Bson>::new()).render_into(query, apart);
            }
            Match::Or(parts) => single("$or", parts.into_iter().map(Self::render).collect::<Vec<_>>()),
            Match::Raw { fragment, negated: true } => single("$nor", vec![fragment]),
            Match::Raw { fragment, .. } => fragment,
        };
        match fragment.keys().all(|key| key.starts_with('$') && key != "$and" && !query.contains_key(key)) {
            true => query.extend(fragment),
            false => apart.push(fragment),
        }
    }
}

fn single(key: &str, value: impl Into<Bson>) -> Document {
    let mut document = Document::new();
    document.insert(key, value);
    document
}

fn within_circle(key: &str, center: [f64; 2], meters: f64) -> Match {
    let radians = (meters / EARTH_RADIUS).min(std::f64::consts::PI);
    Match::op(key, "$geoWithin", doc! { "$centerSphere": [center.to_vec(), radians] })
}
