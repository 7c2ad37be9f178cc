//! `write_cost` and `popular_product`: what the patterns cost. These have no baseline and no target.

use std::time::Instant;

use mongodb::{Client, bson::doc};
use odm_core::{local, prelude::*};
use shop_models::{Contact, Customer, LineItem, Order, Product, Status};

use crate::{Result, measure::ensure, relations::at_once};

const PARENTS: i32 = 50;
const ROUNDS: i32 = 500;
/// A call's wait for the journal depends on the call before it, so each pattern makes several in a row.
const TURN: usize = 20;

/// A parent and its child, in a module, with one pattern declared on either.
macro_rules! family {
    ($name:ident, { $($parent:tt)* }, { $($child:tt)* }) => {
        #[allow(dead_code, reason = "the library reads the fields")]
        mod $name {
            use odm_core::prelude::*;

            #[derive(Model)]
            #[odm(collection = "parents", id = i32)]
            pub struct Parent { pub id: Id<Parent>, pub name: String, $($parent)* }

            #[derive(Model)]
            #[odm(collection = "children", id = i32)]
            pub struct Child { pub id: Id<Child>, pub amount: i64, $($child)* }

            pub async fn open(odm: &Odm) -> crate::Result<super::Family> {
                let db = Odm::new(odm.database().clone(), schema![Parent, Child]).await?.with_prefix(stringify!($name));
                db.sync().await?;
                let parent = |id| Parent::builder().id(Id::new(id)).name("Ada").build();
                db.insert_many((0..super::PARENTS).map(parent)).await?;
                let write: super::Write = |db, kind, id| Box::pin(async move {
                    let child = Child::builder().id(Id::new(id)).amount(i64::from(id)).parent(Id::new(id % super::PARENTS));
                    Ok(match kind {
                        0 => db.insert(child.build()).await.map(|_| true)?,
                        1 => db.update::<Child>(id).set(|child| child.amount().inc(1)).await?.modified == 1,
                        2 => db.update::<Parent>(id % super::PARENTS).set(|own| own.name().set(id.to_string())).await?.modified == 1,
                        _ => db.delete::<Child>(id).await?,
                    })
                });
                Ok(super::Family { name: stringify!($name), db, write })
            }
        }
    };
}

type Write = fn(&Odm, usize, i32) -> futures_util::future::BoxFuture<'_, Result<bool>>;

struct Family {
    name: &'static str,
    db: Odm,
    write: Write,
}

#[derive(Embedded)]
pub struct Shown {
    amount: i64,
}

fn doubled(amount: i64) -> i64 {
    2 * amount
}

family!(plain, {}, { pub parent: Id<Parent> });
family!(function, {}, { pub parent: Id<Parent>, #[computed(super::doubled(amount))] pub twice: i64 });
family!(reference, {}, { #[reference] pub parent: Id<Parent> });
family!(extended_ref, {}, { #[extended_ref(name)] pub parent: Id<Parent>, pub name: String });
family!(frozen, {}, { #[reference(on_delete = keep)] #[extended_ref(frozen(name))] pub parent: Id<Parent>, pub name: String });
family!(sum, { #[computed(sum(Child.amount), by = parent)] pub total: i64 }, { #[reference] pub parent: Id<Parent> });
family!(max, { #[computed(max(Child.amount), by = parent)] pub most: Option<i64> }, { #[reference] pub parent: Id<Parent> });
family!(subset, { #[subset(Child, by = parent, sort = desc(amount), max = 3)] pub top: Vec<super::Shown> }, { #[reference] pub parent: Id<Parent> });

/// The median time of one call at a time, with ten children to a parent. The patterns take turns.
pub async fn write_cost(odm: &Odm) -> Result<String> {
    let families = [
        plain::open(odm).await?,
        function::open(odm).await?,
        reference::open(odm).await?,
        extended_ref::open(odm).await?,
        frozen::open(odm).await?,
        sum::open(odm).await?,
        max::open(odm).await?,
        subset::open(odm).await?,
    ];
    let mut rows: Vec<_> = families.iter().map(|family| format!("  {:14}", family.name)).collect();
    let mut head = format!("  {:14}", "");
    for (kind, title) in ["insert child", "update child", "rename parent", "delete child"].into_iter().enumerate() {
        let mut millis = vec![Vec::new(); families.len()];
        // Downwards, so that each delete takes the child that holds the maximum.
        for turn in Vec::from_iter((0..ROUNDS).rev()).chunks(TURN) {
            for (family, millis) in families.iter().zip(&mut millis) {
                for &id in turn {
                    let start = Instant::now();
                    ensure((family.write)(&family.db, kind, id).await?, "a write changed nothing")?;
                    millis.push(start.elapsed().as_secs_f64() * 1e3);
                }
            }
        }
        millis.iter_mut().for_each(|millis| millis.sort_by(f64::total_cmp));
        head += &format!("{title:>16}");
        for ((row, own), family) in rows.iter_mut().zip(&millis).zip(&families) {
            ensure(family.db.verify().await?.is_clean(), "derived data is wrong")?;
            let (own, plain) = (own[own.len() / 2], millis[0][own.len() / 2]);
            *row += &format!("{:>16}", format!("{own:.2} ({:.1}x)", own / plain));
        }
    }
    Ok(format!("write_cost in ms, and against no pattern\n{head}\n{}", rows.join("\n")))
}

/// The shop's orders from clients that share nothing, as processes do, each with its own customer.
pub async fn popular_product(odm: &Odm) -> Result<String> {
    const ORDERS: usize = 1_600;
    let mut clients = Vec::new();
    for n in 0..16 {
        let database = Client::with_uri_str(local::uri().await?).await?.database(odm.database().name());
        let db = Odm::new(database, shop_models::schema()).await?;
        db.sync().await?;
        let contact = Contact::builder().email(format!("{n}@example.com")).build();
        let customer = Customer::builder().given_name("Ada").family_name("King").contact(contact).addresses(vec![]);
        let (customer, product) = (customer.build(), Product::builder().name("Lamp").price(300).stock(1).build());
        clients.push((db.insert(customer).await?.id, db.insert(product).await?.id, db));
    }
    let mut report = "popular_product in orders a second".to_owned();
    for count in [1, 4, 16] {
        let mut rates = Vec::new();
        for is_shared in [true, false] {
            let buy = |(customer, own, db): &(Id<Customer>, Id<Product>, Odm)| {
                let (customer, product, db) = (*customer, if is_shared { clients[0].1 } else { *own }, db.clone());
                async move {
                    for _ in 0..ORDERS / count {
                        let items = vec![LineItem::builder().product(product).quantity(1).build()];
                        let order = Order::builder().customer(customer).items(items).status(Status::Placed);
                        db.insert(order.placed_at(DateTime::now()).build()).await?;
                    }
                    Ok(())
                }
            };
            let start = Instant::now();
            at_once(clients[..count].iter().map(buy)).await?;
            rates.push(ORDERS as f64 / start.elapsed().as_secs_f64());
        }
        report += &format!("\n  {count:2} clients: one product {:.0}, a product each {:.0}", rates[0], rates[1]);
    }
    let db = &clients[0].2;
    ensure(db.collection::<Order>().count_documents(doc! {}).await? == 6 * ORDERS as u64, "an order is lost")?;
    ensure(db.verify().await?.is_clean(), "derived data is wrong")?;
    Ok(report)
}
