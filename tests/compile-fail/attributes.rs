use odm_core::prelude::*;
use shop_models::{Customer, Order};

#[derive(Model)]
#[odm(colection = "a")]
struct MisspelledOption {
    id: Id<MisspelledOption>,
}

#[derive(Model)]
#[odm(collection = "b")]
#[schema_version(3)]
#[upgrade(to = 2, remove("old"))]
struct MissingStep {
    id: Id<MissingStep>,
}

#[derive(Model)]
#[odm(collection = "c")]
#[bucket(key = sensor, time = at, window = "1 hour")]
struct BadWindow {
    sensor: String,
    at: DateTime,
}

#[derive(Embedded)]
struct BadFields {
    #[reference(on_delete = casade)]
    rule: Id<Customer>,
    #[extended_ref(nme = given_name)]
    sibling: Id<Customer>,
    #[serde(skip_serializing)]
    name: String,
}

#[derive(Embedded)]
struct WrongTypes {
    #[embed(max = 3)]
    not_a_list: i32,
    #[extended_ref(name = given_name)]
    customer: Id<Customer>,
    name: i32,
}

#[derive(Model)]
#[odm(collection = "d")]
struct WrongParent {
    id: Id<WrongParent>,
    #[computed(count(Order), by = customer)]
    orders: i64,
}

#[derive(Embedded)]
struct NotAnId {
    #[reference]
    customer: String,
}

struct Foreign;

#[derive(Embedded)]
struct NotStored {
    value: Foreign,
}

fn main() {}
