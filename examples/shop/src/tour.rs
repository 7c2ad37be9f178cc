//! One stop for each pattern. Every effect that is printed was read back from the database.

use odm_core::{Error, bson::doc, prelude::*};
use shop_models::{Address, Contact, Customer, LineItem, Order, PageView, Product, Status};

use crate::{
    Result,
    show::{call, effect, heading, stored},
};

pub async fn run(db: &Odm) -> Result {
    let kettle = db.find::<Product>().filter(|p| p.name().eq("Copper kettle")).one().await?;
    let kettle = kettle.ok_or("the generated products have no copper kettle")?.id;

    let ada = embed(db).await?;
    let order = reference(db, ada, kettle).await?;
    extended_ref(db, order, kettle).await?;
    computed(db, ada, order).await?;
    bucket(db, kettle).await?;
    schema_version(db).await?;
    validator(db, kettle).await?;
    crate::catalogue::run(db, ada, kettle, order).await
}

async fn embed(db: &Odm) -> Result<Id<Customer>> {
    heading("#[embed(max = 5)]", "addresses live inside their customer, up to a limit");
    let address = |number: u8| Address { street: format!("{number} Mill Lane"), city: "Leeds".to_owned() };
    let addresses: Vec<Address> = (1..=5).map(address).collect();
    let ada = Customer::builder()
        .given_name("Ada")
        .family_name("Byron")
        .contact(Contact { email: "ada@example.com".to_owned(), phone: None })
        .addresses(addresses)
        .build();

    call("db.insert(customer_with_five_addresses)");
    let ada = db.insert(ada).await?.id;
    stored::<Customer>(db, doc! { "_id": ada }).await?;

    call("db.update::<Customer>(ada).set(|c| c.addresses().push(sixth))");
    match db.update::<Customer>(ada).set(|c| c.addresses().push(address(6))).await {
        Err(error @ Error::Invalid { .. }) => effect(format!("refused: {error}")),
        Err(error) => return Err(error.into()),
        Ok(_) => return Err("a sixth address was accepted".into()),
    }
    let kept = db.get::<Customer>(ada).required().await?.addresses.len();
    effect(format!("she still has {kept} addresses"));
    Ok(ada)
}

async fn reference(db: &Odm, ada: Id<Customer>, kettle: Id<Product>) -> Result<Id<Order>> {
    heading("#[reference]", "an order holds its customer's id, and the id must stay good");
    let items = vec![LineItem::builder().product(kettle).quantity(2).build()];
    let order = Order::builder().customer(ada).items(items).status(Status::Placed).placed_at(DateTime::now()).build();

    call("db.insert(order_of_two_kettles)");
    let order = db.insert(order).await?.id;
    stored::<Order>(db, doc! { "_id": order }).await?;

    call("db.delete::<Customer>(ada)");
    match db.delete::<Customer>(ada).await {
        Err(error @ Error::Restricted { .. }) => effect(format!("refused: {error}")),
        Err(error) => return Err(error.into()),
        Ok(_) => return Err("the delete of a customer with an order was not refused".into()),
    }
    let kept = db.get::<Customer>(ada).required().await?;
    effect(format!("{} {} is still there", kept.given_name, kept.family_name));
    Ok(order)
}

async fn extended_ref(db: &Odm, order: Id<Order>, kettle: Id<Product>) -> Result {
    heading("#[extended_ref(name, frozen(price))]", "a line copies its product's name and price");
    call(r#"db.update::<Product>(kettle).set(|p| p.name().set("Whistling kettle") & p.price().inc(500))"#);
    db.update::<Product>(kettle).set(|p| p.name().set("Whistling kettle") & p.price().inc(500_i64)).await?;
    stored::<Order>(db, doc! { "_id": order }).await?;

    let with_kettle = db.find::<Order>().filter(|o| o.items().any(|item| item.product().eq(kettle))).count().await?;
    let renamed =
        db.find::<Order>().filter(|o| o.items().any(|item| item.name().eq("Whistling kettle"))).count().await?;
    effect(format!("the new name reached {renamed} of the {with_kettle} orders with a kettle"));

    let price = db.get::<Product>(kettle).required().await?.price;
    let order = db.get::<Order>(order).required().await?;
    let sold_at = order.items.first().ok_or("the order has lost its line")?.price;
    effect(format!("the kettle now costs {price} cents, and Ada's order says {sold_at}, as sold"));
    Ok(())
}

async fn computed(db: &Odm, ada: Id<Customer>, order: Id<Order>) -> Result {
    heading("#[computed]", "an order totals its lines, and a customer her delivered orders");
    let order_before = db.get::<Order>(order).required().await?;
    let ada_before = db.get::<Customer>(ada).required().await?;

    call("db.update::<Order>(order).set(|o| o.items().at(0).quantity().inc(1) & o.status().set(Delivered))");
    db.update::<Order>(order)
        .set(|o| o.items().at(0).quantity().inc(1_i32) & o.status().set(Status::Delivered))
        .await?;
    stored::<Customer>(db, doc! { "_id": ada }).await?;

    let order_after = db.get::<Order>(order).required().await?;
    let ada_after = db.get::<Customer>(ada).required().await?;
    effect(format!("the order's total went from {} to {}", order_before.total, order_after.total));
    effect(format!("Ada's total_spent went from {} to {}", ada_before.total_spent, ada_after.total_spent));
    Ok(())
}

async fn bucket(db: &Odm, kettle: Id<Product>) -> Result {
    heading("#[bucket]", "page views are stored together, by product and hour");
    let earliest = db.find::<PageView>().sort(|view| view.at().asc()).one().await?;
    let at = earliest.ok_or("there are no page views")?.at;

    call("db.insert(PageView { product: kettle, at, millis: 1_200 })");
    db.insert(PageView { product: kettle, at, millis: 1_200 }).await?;
    stored::<PageView>(db, doc! { "product": kettle, "bucket_start": { "$lte": at } }).await?;

    let views = db.find::<PageView>().count().await?;
    let buckets = db.collection::<PageView>().count_documents(doc! {}).await?;
    effect(format!("queries see {views} page views, which take {buckets} documents"));
    Ok(())
}

async fn schema_version(db: &Odm) -> Result {
    heading("#[schema_version(3)]", "an old document is upgraded as it is read");
    let grace = Id::<Customer>::generate();

    call("db.collection::<Customer>().insert_one(version_1_customer)");
    let old = doc! { "_id": grace, "name": "Grace Hopper", "email": "grace@example.com", "addresses": [] };
    db.collection::<Customer>().insert_one(old).await?;
    stored::<Customer>(db, doc! { "_id": grace }).await?;

    call("db.get::<Customer>(grace)");
    let Customer { given_name, family_name, contact, .. } = db.get::<Customer>(grace).required().await?;
    effect(format!("given_name: {given_name:?}, family_name: {family_name:?}, contact.email: {:?}", contact.email));
    Ok(())
}

async fn validator(db: &Odm, kettle: Id<Product>) -> Result {
    heading("$jsonSchema", "the server holds every other program to the models too");
    call(r#"db.collection::<Product>().update_one(kettle, doc! { "$set": { "price": -1 } })"#);
    let written =
        db.collection::<Product>().update_one(doc! { "_id": kettle }, doc! { "$set": { "price": -1_i64 } }).await;
    match written.map_err(Error::from) {
        Err(Error::Invalid { violations, .. }) => {
            for violation in violations {
                effect(format!("refused: {violation}"));
            }
        }
        Err(error) => return Err(error.into()),
        Ok(_) => return Err("the validator accepted a negative price".into()),
    }
    stored::<Product>(db, doc! { "_id": kettle }).await
}
