//! The second half of the tour: the catalogue, and the patterns that have calls of their own.

use std::time::Duration;

use odm_core::{Error, attribute::Attribute, bson::doc, prelude::*};
use shop_models::*;

use crate::{
    Result,
    show::{call, effect, heading, stored},
};

pub async fn run(db: &Odm, ada: Id<Customer>, kettle: Id<Product>, order: Id<Order>) -> Result {
    categories(db).await?;
    kinds_and_attributes(db).await?;
    reviews(db, ada, kettle).await?;
    followers(db).await?;
    lists(db, ada).await?;
    receipts(db, order).await
}

async fn categories(db: &Odm) -> Result {
    heading("#[tree(parent)], #[tree(ancestors)]", "categories form a tree, without cycles");
    let (tree, category) = (db.tree::<Category>(), |name: &str| Category::builder().name(name).build());
    let (home, kitchen) = (db.insert(category("Home")).await?.id, db.insert(category("Kitchen")).await?.id);
    let kettles = tree.insert_under(kitchen, category("Kettles")).await?.id;
    call("db.tree::<Category>().move_under(kitchen, home)");
    tree.move_under(kitchen, home).await?;
    stored::<Category>(db, doc! { "_id": kettles }).await?;
    let above: Vec<_> = tree.ancestors(kettles).await?.into_iter().map(|category| category.name).collect();
    effect(format!("Kettles is now under {}", above.join(" > ")));
    match tree.move_under(home, kettles).await {
        Err(error @ Error::Cycle { .. }) => effect(format!("moving Home under Kettles is refused: {error}")),
        Err(error) => return Err(error.into()),
        Ok(()) => return Err("a cycle was accepted".into()),
    }
    Ok(())
}

async fn kinds_and_attributes(db: &Odm) -> Result {
    heading("a flattened enum, #[attributes]", "products come in kinds, and have any specifications");
    let details = Details::Book(Book { isbn: "9780000000002".to_owned(), pages: 320 });
    let atlas = db.insert(Product::builder().name("Atlas").price(4_000).stock(3).details(details).build()).await?.id;
    call(r#"db.update(atlas).set(|p| p.specs().insert("height", Attribute::new(34, "cm")))"#);
    db.update(atlas).set(|p| p.specs().insert("height", Attribute::new(34, "cm"))).await?;
    stored::<Product>(db, doc! { "_id": atlas }).await?;
    let tall = db.find::<Product>().filter(|p| p.specs().get("height").gt(30)).narrow(|p| p.details().book()).await?;
    effect(format!("the books over 30 cm: {tall:?}"));
    Ok(())
}

async fn reviews(db: &Odm, ada: Id<Customer>, kettle: Id<Product>) -> Result {
    heading("#[subset], #[computed(avg(..))]", "a product shows its rating and its latest three reviews");
    let review = |(day, (stars, text)): (i64, (i32, &str))| {
        Review::builder()
            .product(kettle)
            .author(ada)
            .stars(stars)
            .text(text)
            .at(DateTime::from_millis(day * 86_400_000))
            .build()
    };
    call("db.insert_many(four_reviews)");
    db.insert_many((0..).zip([(2, "Slow"), (5, "Loud"), (4, "Shiny"), (5, "Sturdy")]).map(review)).await?;
    let Product { rating, latest_reviews, .. } = db.get(kettle).required().await?;
    let latest: Vec<_> = latest_reviews.into_iter().map(|review| review.text).collect();
    effect(format!("the kettle's rating is {rating:?}, and it shows {latest:?}"));
    Ok(())
}

async fn followers(db: &Odm) -> Result {
    heading("#[outlier(max = 100)]", "a popular brand keeps its further followers aside");
    let brand = db.insert(Brand::builder().name("Copperworks").build()).await?.id;
    let (followers, everyone) =
        (db.members(brand, |b| b.followers()), db.find::<Customer>().distinct(|c| c.id()).await?);
    call("db.members(brand, |b| b.followers()).add_all(every_customer)");
    followers.add_all(everyone).await?;
    stored::<Brand>(db, doc! { "_id": brand }).await?;
    let inline = db.get(brand).required().await?.followers.len();
    effect(format!("it has {} followers, {inline} of them in its own document", followers.count().await?));
    Ok(())
}

async fn lists(db: &Odm, ada: Id<Customer>) -> Result {
    heading("#[reference(on_delete = unset)]", "a withdrawn product leaves the wish lists, and the log says so");
    let vase = db.insert(Product::builder().name("Paper vase").price(100).stock(1).build()).await?.id;
    let wishes = db.insert(WishList::builder().customer(ada).products([vase]).build()).await?.id;
    let cart = db
        .insert(Cart::builder().customer(ada).lines([CartLine::builder().product(vase).quantity(1).build()]).build())
        .await?;
    call("db.transaction(|tx| { tx.delete(vase); tx.insert(audit_entry) })");
    db.transaction(|tx| async move {
        tx.delete(vase).await?;
        tx.insert(AuditEntry::builder().action("withdrew the paper vase").build()).await
    })
    .await?;
    stored::<AuditEntry>(db, doc! {}).await?;
    let (wished, in_cart) =
        (db.get(wishes).required().await?.products.len(), db.get(cart.id).required().await?.lines.len());
    effect(format!("Ada wishes for {wished} products; her cart, with `keep`, still has {in_cart} line"));
    Ok(())
}

async fn receipts(db: &Odm, order: Id<Order>) -> Result {
    heading("#[queue]", "a worker claims a receipt under a lease");
    let queue = db.queue::<Receipt>();
    queue.enqueue(Receipt::builder().order(order).urgency(1).build()).await?;
    call("db.queue::<Receipt>().claim(one_minute)");
    let claim = queue.claim(Duration::from_secs(60)).await?.ok_or("the receipt was not due")?;
    stored::<Receipt>(db, doc! {}).await?;
    effect(format!("while it is claimed, {} receipts are due", queue.due().count().await?));
    queue.acknowledge(&claim).await?;
    effect(format!("once it is acknowledged, {} are stored", db.find::<Receipt>().count().await?));
    Ok(())
}
