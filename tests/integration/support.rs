//! What the tests share. Stored data is checked through the plain driver.

use std::sync::{Arc, Mutex};

use futures_util::TryStreamExt;
use mongodb::{
    Client, Database,
    bson::{Document, doc},
    event::{EventHandler, command::CommandEvent},
    options::{ClientOptions, Collation, CollationStrength},
};
use odm_core::prelude::*;
use shop_models::*;

pub async fn stored<M: Model>(db: &Odm) -> Vec<Document> {
    db.collection::<M>().find(doc! {}).sort(doc! { "_id": 1 }).await.unwrap().try_collect().await.unwrap()
}

pub async fn customer(db: &Odm, name: &str) -> Customer {
    let contact = Contact::builder().email(format!("{name}@example.com")).build();
    let customer = Customer::builder().given_name(name).family_name("Byron").contact(contact).addresses(vec![]);
    db.insert(customer.build()).await.unwrap()
}

pub async fn product(db: &Odm, price: i64) -> Product {
    db.insert(Product::builder().name("Lamp").price(price).stock(5).build()).await.unwrap()
}

pub fn line(product: Id<Product>, quantity: i32) -> LineItem {
    LineItem::builder().product(product).quantity(quantity).build()
}

pub fn order(customer: Id<Customer>, items: Vec<LineItem>, status: Status) -> Order {
    Order::builder().customer(customer).items(items).status(status).placed_at(DateTime::now()).build()
}

/// The names of the commands that a client has sent.
#[derive(Clone, Default)]
pub struct Commands(Arc<Mutex<Vec<String>>>);

impl Commands {
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// A second, independent client on a test's database. Its application name is the database's.
pub async fn observed(database: &Database, schema: Schema) -> (Odm, Commands) {
    let (mut options, commands) =
        (ClientOptions::parse(odm_core::local::uri().await.unwrap()).await.unwrap(), Commands::default());
    let seen = commands.clone();
    options.app_name = Some(format!("{}-observed", database.name()));
    options.command_event_handler = Some(EventHandler::callback(move |event| {
        if let CommandEvent::Started(started) = event {
            seen.0.lock().unwrap().push(started.command_name);
        }
    }));
    let db = Odm::new(Client::with_options(options).unwrap().database(database.name()), schema).await.unwrap();
    commands.take();
    (db, commands)
}

/// How many documents the server read for an explained query.
pub fn examined(explained: &Document) -> u64 {
    if let Ok(shards) = explained.get_document("shards") {
        return shards.values().map(|shard| examined(shard.as_document().unwrap())).sum();
    }
    let first_stage =
        explained.get_array("stages").ok().and_then(|stages| stages[0].as_document()?.get_document("$cursor").ok());
    let statistics = first_stage.unwrap_or(explained).get_document("executionStats").unwrap();
    odm_core::codec::from_bson(statistics.get("totalDocsExamined").unwrap()).unwrap()
}

pub fn ignoring_case() -> Collation {
    Collation::builder().locale("en").strength(CollationStrength::Secondary).build()
}
