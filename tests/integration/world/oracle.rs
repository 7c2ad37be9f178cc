//! Recomputes every derived field from the stored documents, with no code of the library.

use std::collections::BTreeMap;

use futures_util::TryStreamExt;
use mongodb::{
    Database,
    bson::{Bson, Document, doc},
};

pub fn number(value: &Bson) -> i64 {
    value.as_i64().or(value.as_i32().map(i64::from)).unwrap_or_else(|| panic!("{value} is no integer"))
}

pub fn field(document: &Document, key: &str) -> Bson {
    document.get(key).cloned().unwrap_or(Bson::Null)
}

pub fn integer(document: &Document, key: &str) -> i64 {
    number(&field(document, key))
}

pub fn lines(order: &Document) -> impl Iterator<Item = &Document> {
    order.get_array("lines").unwrap().iter().map(|line| line.as_document().unwrap())
}

pub fn is_live(document: &Document) -> bool {
    field(document, "deleted_at") == Bson::Null
}

pub async fn all(database: &Database, collection: &str) -> Vec<Document> {
    database.collection(collection).find(doc! {}).await.unwrap().try_collect().await.unwrap()
}

pub async fn by_id(database: &Database, collection: &str) -> BTreeMap<i64, Document> {
    all(database, collection).await.into_iter().map(|document| (integer(&document, "_id"), document)).collect()
}

#[derive(Default)]
struct Differences(Vec<String>);

impl Differences {
    fn expect(&mut self, document: &Document, key: &str, expected: impl Into<Bson>) {
        let expected = expected.into();
        self.require(field(document, key) == expected, document, &format!("`{key}` should be {expected}"));
    }

    fn require(&mut self, holds: bool, document: &Document, what: &str) {
        self.0.extend((!holds).then(|| format!("{what} in {document}")));
    }

    /// The target of a reference that must not dangle.
    fn target<'a>(
        &mut self,
        child: &Document,
        key: &str,
        targets: &'a BTreeMap<i64, Document>,
    ) -> Option<&'a Document> {
        let id = Some(field(child, key)).filter(|id| *id != Bson::Null)?;
        self.require(targets.contains_key(&number(&id)), child, &format!("`{key}` dangles"));
        targets.get(&number(&id))
    }
}

/// Everything that is not what its declaration says.
pub async fn differences(database: &Database) -> Vec<String> {
    let (regions, clubs) = (by_id(database, "regions").await, by_id(database, "clubs").await);
    let (customers, products) = (by_id(database, "customers").await, by_id(database, "products").await);
    let (orders, receipts) = (by_id(database, "orders").await, by_id(database, "receipts").await);
    let live_orders = || orders.values().filter(|order| is_live(order));
    let ids = |document: &Document, key| document.get_array(key).unwrap().iter().map(number).collect::<Vec<_>>();
    let mut found = Differences::default();

    for (id, region) in &regions {
        let own = customers.values().filter(|own| is_live(own) && field(own, "region") == Bson::Int32(*id as i32));
        found.expect(region, "revenue", own.map(|customer| integer(customer, "spent")).sum::<i64>());
    }
    for (id, club) in &clubs {
        let listed = |member: &i64| customers.get(member).is_some_and(|member| ids(member, "clubs").contains(id));
        found.require(ids(club, "members").iter().all(listed), club, "a member does not list the club");
    }
    for (id, customer) in &customers {
        let region = found.target(customer, "region", &regions);
        found.expect(customer, "region_name", region.map(|region| field(region, "name")));
        let lists = |club: &i64| clubs.get(club).is_some_and(|club| ids(club, "members").contains(id));
        found.require(ids(customer, "clubs").iter().all(lists), customer, "a club does not list the member");
        summaries(&mut found, customer, live_orders().filter(|order| integer(order, "customer") == *id).collect());
        let own = receipts.values().filter(|receipt| integer(receipt, "customer") == *id);
        found.expect(customer, "receipts", own.count() as i64);
    }
    for (id, product) in &products {
        let own = live_orders().flat_map(lines).filter(|line| integer(line, "product") == *id);
        found.expect(product, "sold", own.map(|line| integer(line, "quantity")).sum::<i64>());
        found.expect(product, "pieces", 12 * integer(product, "boxes"));
    }
    for order in orders.values() {
        if let Some(customer) = found.target(order, "customer", &customers) {
            found.expect(order, "customer_name", field(customer, "name"));
            found.require(is_live(customer) || !is_live(order), order, "the customer's soft delete did not cascade");
        }
        let total: i64 = lines(order).map(|line| integer(line, "price") * integer(line, "quantity")).sum();
        found.expect(order, "total", total);
        found.require(lines(order).count() <= 4, order, "too many lines");
        for (line, product) in lines(order).filter_map(|line| Some((line, products.get(&integer(line, "product"))?))) {
            found.expect(line, "name", field(product, "name"));
        }
    }
    for note in all(database, "notes").await {
        found.target(&note, "club", &clubs);
        if let Some(order) = found.target(&note, "order", &orders) {
            found.expect(&note, "customer_name", field(order, "customer_name"));
        }
    }
    for receipt in receipts.values() {
        if let Some(customer) = found.target(receipt, "customer", &customers) {
            found.expect(receipt, "name", field(customer, "name"));
        }
    }
    for task in all(database, "_odm_tasks").await {
        found.require(false, &task, "a task is unfinished");
    }
    found.0
}

/// `orders` are in the order of their ids.
fn summaries(found: &mut Differences, customer: &Document, mut orders: Vec<&Document>) {
    let totals = || orders.iter().map(|order| integer(order, "total"));
    let paid = orders.iter().filter(|order| order.get_bool("paid").unwrap());
    found.expect(customer, "orders", orders.len() as i64);
    found.expect(customer, "spent", paid.map(|order| integer(order, "total")).sum::<i64>());
    found.expect(customer, "smallest", totals().min());
    found.expect(customer, "largest", totals().max());
    found.expect(customer, "mean", (!orders.is_empty()).then(|| totals().sum::<i64>() as f64 / orders.len() as f64));
    // Every weight is a whole number of quarters, so this sum is exact.
    let quarters: i128 = orders.iter().map(|order| (order.get_f64("weight").unwrap() * 4.0) as i128).sum();
    found.expect(customer, "weight", quarters as f64 / 4.0);
    orders.sort_by_key(|order| -integer(order, "rank"));
    let shown = |order: &&Document| doc! { "rank": field(order, "rank"), "total": field(order, "total") };
    found.expect(customer, "top", orders.iter().take(3).map(shown).collect::<Vec<_>>());
}

pub async fn assert_true(database: &Database) {
    let found = differences(database).await;
    assert!(found.is_empty(), "{} differences, among them {:#?}", found.len(), &found[..found.len().min(5)]);
}
