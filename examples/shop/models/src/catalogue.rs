//! What is for sale, and what customers say about it.

use std::collections::BTreeMap;

use odm_core::{attribute::Attribute, prelude::*};

use crate::Customer;

/// A shelf of the shop.
#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "categories")]
pub struct Category {
    pub id: Id<Category>,
    pub name: String,
    #[tree(parent)]
    pub parent: Option<Id<Category>>,
    #[tree(ancestors)]
    pub ancestors: Vec<Id<Category>>,
}

/// A maker, whom a few customers follow, or a great many.
#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "brands")]
pub struct Brand {
    pub id: Id<Brand>,
    pub name: String,
    #[outlier(max = 100)]
    pub followers: Vec<Id<Customer>>,
    pub has_overflow: bool,
}

/// Something for sale.
#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "products", index(details.book.isbn, unique))]
pub struct Product {
    pub id: Id<Product>,
    pub name: String,
    /// In cents.
    #[odm(range(min = 0))]
    pub price: i64,
    pub stock: i32,
    #[reference]
    pub category: Option<Id<Category>>,
    #[reference(on_delete = unset)]
    pub brand: Option<Id<Brand>>,
    #[odm(flatten)]
    pub details: Option<Details>,
    #[attributes]
    #[odm(default, length(max = 100))]
    pub specs: BTreeMap<String, Attribute>,
    #[computed(avg(Review.stars), by = product)]
    pub rating: Option<f64>,
    #[subset(Review, by = product, sort = desc(at), max = 3)]
    pub latest_reviews: Vec<Excerpt>,
}

/// What only some kinds of product have.
#[derive(Debug, Clone, PartialEq, Embedded)]
#[odm(tag = "kind", rename_all = "snake_case")]
pub enum Details {
    Book(Book),
    Clothing { size: String },
}

#[derive(Debug, Clone, PartialEq, Embedded)]
pub struct Book {
    pub isbn: String,
    pub pages: i32,
}

/// A customer's opinion of a product.
#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "reviews")]
pub struct Review {
    pub id: Id<Review>,
    #[reference(on_delete = cascade)]
    pub product: Id<Product>,
    #[reference(on_delete = unset)]
    pub author: Option<Id<Customer>>,
    #[odm(range(min = 1, max = 5))]
    pub stars: i32,
    pub text: String,
    pub at: DateTime,
}

#[derive(Debug, Clone, PartialEq, Embedded)]
pub struct Excerpt {
    pub stars: i32,
    pub text: String,
}
