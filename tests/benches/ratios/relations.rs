//! `populate` and `extended_ref`: a page of orders with their customers. `hot_parent` and `insert_64`: writes at once.

use std::collections::HashMap;

use futures_util::{TryStreamExt, future::try_join_all};
use mongodb::{
    Collection, IndexModel,
    action::Find,
    bson::{Document, doc},
};
use odm_core::prelude::*;
use serde::Serialize;

use crate::{
    Result,
    data::samples,
    measure::{Cases, Rounds, ensure, floor, floor_of, has_documents, ratio, replies},
    models::{Account, Address, Line, Order, Status},
    server::seed,
};

const PAGE: usize = 100;
const PAGES: usize = 50;
const PAGE_ROUNDS: Rounds = Rounds { warm_up: 50, timed: 500 };
const WRITE_ROUNDS: Rounds = Rounds { warm_up: 2, timed: 16 };

/// An [`Order`] that also holds its customer's name.
#[derive(Model)]
#[odm(collection = "orders_with_copies", index(placed_at))]
struct OrderWithCopies {
    id: ObjectId,
    #[extended_ref(name, email)]
    customer: Id<Account>,
    name: String,
    email: String,
    ship_to: Address,
    lines: Vec<Line>,
    total: i64,
    status: Status,
    note: Option<String>,
    placed_at: DateTime,
}

/// What the page shows of each order: its id, its lines, and its customer's name and e-mail address.
type Shown = Vec<(ObjectId, Vec<Line>, String, String)>;

struct Shop {
    orders: Collection<Order>,
    accounts: Collection<Account>,
}

fn page_start(round: usize) -> DateTime {
    DateTime::from_millis((round % PAGES * PAGE) as i64)
}

fn page_of<T: Send + Sync>(orders: &Collection<T>, round: usize) -> Find<'_, T> {
    orders.find(doc! { "placed_at": { "$gte": page_start(round) } }).sort(doc! { "placed_at": 1 }).limit(PAGE as i64)
}

impl Shop {
    /// Every order of a page has another customer.
    async fn new(odm: &Odm) -> Result<(Self, Vec<Order>)> {
        let (accounts, mut orders) = (samples::<Account>(10 * PAGE), samples::<Order>(PAGES * PAGE));
        for (at, order) in orders.iter_mut().enumerate() {
            (order.customer, order.placed_at) =
                (accounts[at * 7 % accounts.len()].id, DateTime::from_millis(at as i64));
        }
        let shop = Self { orders: seed(odm, &orders).await?, accounts: seed(odm, &accounts).await? };
        shop.orders.create_index(IndexModel::builder().keys(doc! { "placed_at": 1 }).build()).await?;
        Ok((shop, orders))
    }

    async fn page_by_hand(&self, round: usize) -> Result<Shown> {
        let orders: Vec<Order> = page_of(&self.orders, round).await?.try_collect().await?;
        let ids: Vec<_> = orders.iter().map(|order| order.customer).collect();
        let accounts = self.accounts.find(doc! { "_id": { "$in": ids } }).await?;
        let accounts: HashMap<_, _> = accounts.map_ok(|account| (account.id, account)).try_collect().await?;
        show(orders, |id| accounts.get(&id))
    }
}

fn show<'a>(orders: Vec<Order>, customer: impl Fn(ObjectId) -> Option<&'a Account>) -> Result<Shown> {
    ensure(orders.len() == PAGE, "a page is short")?;
    let show = |order: Order| {
        let customer = customer(order.customer).ok_or("no such customer")?;
        Ok((order.id, order.lines, customer.name.clone(), customer.email.clone()))
    };
    orders.into_iter().map(show).collect()
}

pub async fn populate(odm: &Odm) -> Result<Cases> {
    let (shop, orders) = Shop::new(odm).await?;
    let by_odm = async |round| {
        let find = odm.find::<Order>().filter(|o| o.placed_at().gte(page_start(round))).sort(|o| o.placed_at().asc());
        let orders = find.limit(PAGE as u64).await?;
        let accounts = odm.load::<Account>(orders.iter().map(|order| order.customer)).await?;
        show(orders, |id| accounts.get(Id::new(id)))
    };
    let by_hand = async |round: usize| shop.page_by_hand(round).await;
    let fetch = async |round: usize| {
        let ids = Vec::from_iter(orders[round % PAGES * PAGE..][..PAGE].iter().map(|order| order.customer));
        let page = replies(page_of(&shop.orders, round)).await?;
        Ok([page, replies(shop.accounts.find(doc! { "_id": { "$in": ids } })).await?])
    };
    let has_documents = |_, both: [_; 2]| both.into_iter().try_for_each(has_documents);
    let measured = ratio(PAGE_ROUNDS, &by_hand, by_odm).await?;
    Ok(vec![("order", measured), floor_of(PAGE_ROUNDS, &by_hand, fetch, has_documents).await?])
}

pub async fn extended_ref(odm: &Odm) -> Result<Cases> {
    let (shop, orders) = Shop::new(odm).await?;
    let odm = Odm::new(odm.database().clone(), schema![Account, OrderWithCopies]).await?;
    odm.sync().indexes_only().await?;
    let with_copies = |Order { id, customer, email, ship_to, lines, total, status, note, placed_at }| {
        let (customer, name) = (Id::new(customer), String::new());
        OrderWithCopies { id, customer, name, email, ship_to, lines, total, status, note, placed_at }
    };
    odm.insert_many(orders.into_iter().map(with_copies)).await?;
    let by_odm = async |round| {
        let find = odm.find::<OrderWithCopies>().filter(|o| o.placed_at().gte(page_start(round)));
        let orders = find.sort(|o| o.placed_at().asc()).limit(PAGE as u64).await?;
        Ok(orders.into_iter().map(|order| (order.id, order.lines, order.name, order.email)).collect())
    };
    let (by_hand, raw) = (async |round: usize| shop.page_by_hand(round).await, odm.collection::<OrderWithCopies>());
    let measured = ratio(PAGE_ROUNDS, &by_hand, by_odm).await?;
    Ok(vec![("order", measured), floor(PAGE_ROUNDS, &by_hand, |round| page_of(&raw, round)).await?])
}

#[derive(Model)]
#[odm(collection = "posts")]
struct Post {
    id: Id<Post>,
    #[computed(count(Like), by = post)]
    likes: i64,
}

#[derive(Model)]
#[odm(collection = "likes")]
struct Like {
    id: ObjectId,
    #[reference]
    post: Id<Post>,
    at: DateTime,
}

#[derive(Serialize)]
struct PlainLike {
    #[serde(rename = "_id")]
    id: ObjectId,
    post: ObjectId,
    at: DateTime,
}

impl PlainLike {
    fn of(post: Id<Post>) -> Self {
        Self { id: ObjectId::new(), post: *post.key(), at: DateTime::now() }
    }
}

pub async fn hot_parent(odm: &Odm) -> Result<Cases> {
    const WRITERS: usize = 16;
    const EACH: usize = 50;
    let odm = Odm::new(odm.database().clone(), schema![Post, Like]).await?;
    let theirs = odm.with_prefix("baseline_");
    let post = Id::<Post>::generate();
    for side in [&odm, &theirs] {
        side.sync().indexes_only().await?;
        side.insert(Post { id: post, likes: 0 }).await?;
    }
    let (posts, likes) = (theirs.collection::<Post>(), theirs.collection::<Like>().clone_with_type::<PlainLike>());
    let by_hand = |_| {
        let (posts, likes) = (posts.clone(), likes.clone());
        async move {
            for _ in 0..EACH {
                likes.insert_one(PlainLike::of(post)).await?;
                posts.update_one(doc! { "_id": post }, doc! { "$inc": { "likes": 1i64 } }).await?;
            }
            Ok(())
        }
    };
    let by_odm = |_| {
        let odm = odm.clone();
        async move {
            for _ in 0..EACH {
                odm.insert(Like { id: ObjectId::new(), post, at: DateTime::now() }).await?;
            }
            Ok(())
        }
    };
    let measured = ratio(
        WRITE_ROUNDS,
        async |_| at_once((0..WRITERS).map(by_hand)).await,
        async |_| at_once((0..WRITERS).map(by_odm)).await,
    )
    .await?;
    let written = WRITERS * EACH * WRITE_ROUNDS.total();
    for side in [&odm, &theirs] {
        let counted = side.collection::<Post>().count_documents(doc! { "likes": written as i64 }).await?;
        let stored = side.collection::<Like>().count_documents(doc! {}).await?;
        ensure((counted, stored) == (1, written as u64), "a counter differs from its children")?;
    }
    // The fewest commands that keep a counter true: the sixteen inserts and one update, in a transaction.
    let least = odm.with_prefix("least_");
    least.sync().indexes_only().await?;
    least.insert(Post { id: post, likes: 0 }).await?;
    let transactions = move |db: Odm| async move {
        let (posts, likes) = (db.collection::<Post>(), db.collection::<Like>().clone_with_type::<PlainLike>());
        let mut session = db.client().start_session().await?;
        for _ in 0..EACH {
            session.start_transaction().await?;
            likes.insert_many((0..WRITERS).map(|_| PlainLike::of(post))).session(&mut session).await?;
            let raise = doc! { "$inc": { "likes": WRITERS as i64 } };
            let raised = posts.update_one(doc! { "_id": post }, raise).session(&mut session).await?;
            ensure(raised.modified_count == 1, "the floor counted nothing")?;
            session.commit_transaction().await?;
        }
        Ok(())
    };
    let floor = floor_of(
        WRITE_ROUNDS,
        async |_| at_once((0..WRITERS).map(by_hand)).await,
        async |_| at_once([transactions(least.clone())].into_iter()).await,
        |(), ()| Ok(()),
    )
    .await?;
    Ok(vec![("count", measured), floor])
}

pub async fn insert_64(odm: &Odm) -> Result<Cases> {
    const TASKS: usize = 64;
    const EACH: usize = 50;
    let odm = Odm::builder(schema![Order]).merge_inserts(true).open(odm.database().clone()).await?;
    let baseline = odm.database().collection::<Order>("baseline_orders");
    let round = |_| samples::<Order>(TASKS * EACH).chunks(EACH).map(<[_]>::to_vec).collect::<Vec<_>>();
    let mut for_odm: Vec<_> = (0..WRITE_ROUNDS.total()).map(round).collect();
    let mut for_baseline = for_odm.clone();
    let by_hand = |orders: Vec<Order>| {
        let baseline = baseline.clone();
        async move {
            for order in orders {
                baseline.insert_one(order).await?;
            }
            Ok(())
        }
    };
    let by_odm = |orders: Vec<Order>| {
        let odm = odm.clone();
        async move {
            for order in orders {
                odm.insert(order).await?;
            }
            Ok(())
        }
    };
    let measured = ratio(
        WRITE_ROUNDS,
        async |round: usize| at_once(std::mem::take(&mut for_baseline[round]).into_iter().map(by_hand)).await,
        async |round: usize| at_once(std::mem::take(&mut for_odm[round]).into_iter().map(by_odm)).await,
    )
    .await?;
    let mut stored = Vec::new();
    for collection in [baseline.clone_with_type::<Document>(), odm.collection::<Order>()] {
        let all = collection.clone_with_type::<Order>().find(doc! {}).sort(doc! { "_id": 1 }).await?;
        stored.push(all.try_collect::<Vec<_>>().await?);
    }
    ensure(
        stored[0] == stored[1] && stored[0].len() == TASKS * EACH * WRITE_ROUNDS.total(),
        "the two sides stored different orders",
    )?;
    Ok(vec![("order", measured)])
}

/// Runs each as a task of its own, and waits for them all.
pub async fn at_once(tasks: impl Iterator<Item = impl Future<Output = Result<()>> + Send + 'static>) -> Result<()> {
    try_join_all(tasks.map(tokio::spawn)).await?.into_iter().collect()
}
