use odm_core::prelude::*;
use shop_models::{Customer, Product};

#[derive(Model)]
#[odm(collection = "parents")]
struct Parent {
    id: Id<Parent>,
    #[computed(sum(Child.amont), by = parent)]
    misspelled_value: i64,
    #[computed(count(Child), by = parnt)]
    misspelled_reference: i64,
    #[computed(sum(Child.name), by = parent)]
    sum_of_text: i64,
    #[computed(max(Child.amount), by = parent)]
    needs_an_option: i64,
    #[computed(count(Child), by = parent, when(amount = "many"))]
    wrong_operand: i64,
    #[subset(Child, by = parent, sort = desc(when), max = 3)]
    misspelled_sort: Vec<Shown>,
}

#[derive(Embedded)]
struct Shown {
    name: String,
}

#[derive(Model)]
#[odm(collection = "children")]
struct Child {
    id: Id<Child>,
    parent: Id<Parent>,
    amount: i64,
    name: String,
}

#[derive(Embedded)]
struct WrongTargets {
    #[extended_ref(email = contact.mail)]
    misspelled_source: Id<Customer>,
    email: String,
    #[reference(to = Product.name)]
    wrong_key_type: i64,
}

#[derive(Model)]
#[odm(collection = "mirrors")]
struct MisspelledMirror {
    id: Id<MisspelledMirror>,
    #[reference(mirror = buyers)]
    products: Vec<Id<Product>>,
}

#[derive(Model)]
#[odm(collection = "shards", shard_key(hashed(id), hashed(number)))]
struct TwoHashes {
    id: Id<TwoHashes>,
    number: i32,
}

fn main() {}
