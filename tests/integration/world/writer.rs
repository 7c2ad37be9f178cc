//! A task that makes random writes, and keeps a model of what the database must hold because of them.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use mongodb::{Database, bson::Document};
use odm_core::{Error, Result, prelude::*};

use super::{
    models::*,
    oracle::{by_id, integer, is_live, lines},
    *,
};

pub const WRITERS: i64 = 16;
const MOST_ORDERS: usize = 12;

/// What a writer knows of one of its own orders, which only a cascade can change behind its back.
#[derive(Clone, Debug, PartialEq)]
struct Expected {
    customer: i32,
    /// The product, the price as sold, and the quantity.
    lines: Vec<(i32, i64, i64)>,
    paid: bool,
    rank: i32,
    is_live: bool,
}

impl Expected {
    fn of(order: &Order) -> Self {
        let lines = order.lines.iter().map(|line| (*line.product.key(), line.price, line.quantity)).collect();
        Self { customer: *order.customer.key(), lines, paid: order.paid, rank: order.rank, is_live: true }
    }

    fn stored(order: &Document) -> Self {
        let line = |line| (integer(line, "product") as i32, integer(line, "price"), integer(line, "quantity"));
        Self {
            customer: integer(order, "customer") as i32,
            lines: lines(order).map(line).collect(),
            paid: order.get_bool("paid").unwrap(),
            rank: integer(order, "rank") as i32,
            is_live: is_live(order),
        }
    }
}

pub struct Writer {
    db: Odm,
    random: Rng,
    owner: i64,
    size: i32,
    /// Whether the server may fail under it.
    expects_faults: bool,
    steps: i64,
    orders: BTreeMap<i64, Expected>,
    /// Orders that were purged, or whose insert was refused.
    absent: BTreeSet<i64>,
    /// Each receipt whose outcome is known, and whether it was stored.
    pub receipts: BTreeMap<i64, bool>,
    /// The increments of product 0's views that were acknowledged, and those whose outcome is unknown.
    views: (i64, i64),
    pub acknowledged: u64,
    unknown: u64,
}

impl Writer {
    pub fn new(db: &Odm, seed: u64, owner: i64, size: i32, expects_faults: bool) -> Self {
        Self {
            db: db.clone(),
            random: Rng::with_seed(seed << 32 | owner as u64),
            owner,
            size,
            expects_faults,
            steps: 0,
            orders: BTreeMap::new(),
            absent: BTreeSet::new(),
            receipts: BTreeMap::new(),
            views: (0, 0),
            acknowledged: 0,
            unknown: 0,
        }
    }

    pub async fn step(&mut self) {
        self.steps += 1;
        let own = self.random.choice(self.orders.keys().copied());
        match (self.random.u8(..100), own) {
            _ if self.owner % 8 == 0 && self.steps % 500 == 3 => self.rename_crowd().await,
            (0..20, _) => self.change_parent().await,
            (20..35, _) => self.count().await,
            (35..38, _) => self.change_all_own().await,
            (38..56, Some(id)) if self.orders.len() >= MOST_ORDERS => self.purge(id).await,
            (38..56, _) | (_, None) => self.insert().await,
            (56..60, Some(id)) => self.purge(id).await,
            (_, Some(id)) => self.change(id).await,
        }
    }

    /// `Ok` if the write was acknowledged, and otherwise whether it may have been applied.
    fn settle<T>(&mut self, result: Result<T>) -> Result<T, bool> {
        use Error::*;
        self.acknowledged += u64::from(result.is_ok());
        result.map_err(|error| match error {
            MissingReference { .. } | Restricted { .. } | NotFound { .. } | Duplicate { .. } | Invalid { .. } => false,
            Connection(_) | Timeout if self.expects_faults => false,
            OutcomeUnknown(_) | UpkeepPending(_) | Partial { .. } if self.expects_faults => {
                self.unknown += 1;
                true
            }
            error => panic!("step {} of writer {}: {error:?}", self.steps, self.owner),
        })
    }

    fn fresh_id(&self) -> i64 {
        self.owner * 10_000_000 + self.steps * 2
    }

    fn any(&mut self) -> i32 {
        self.random.i32(0..self.size)
    }

    fn random_order(&mut self, id: i64) -> Order {
        let lines = (0..self.random.u8(..3)).map(|_| line(self.any(), self.random.i64(1..4))).collect();
        let weight = [0.25, 1.0, -3.5, 1e16, -1e16][self.random.usize(..5)];
        let (paid, rank) = (self.random.bool(), self.random.i32(0..4));
        Order { owner: self.owner, paid, rank, weight, ..order(id, self.any(), lines) }
    }

    async fn insert(&mut self) {
        let (db, id) = (self.db.clone(), self.fresh_id());
        let (order, mut ids) = (self.random_order(id), vec![id]);
        let result = match self.random.u8(..5) {
            0 => db.replace(order).upsert().await.map(|order| vec![order]),
            1 => {
                ids.push(id + 1);
                db.insert_many([order, self.random_order(id + 1)]).await
            }
            _ => db.insert(order).await.map(|order| vec![order]),
        };
        match self.settle(result) {
            Ok(orders) => self.orders.extend(orders.iter().map(|order| (*order.id.key(), Expected::of(order)))),
            Err(false) => self.absent.extend(ids),
            Err(true) => {}
        }
    }

    async fn purge(&mut self, id: i64) {
        let result = self.db.delete::<Order>(id).purge().await;
        match self.settle(result) {
            Ok(_) => self.absent.extend(self.orders.remove(&id).map(|_| id)),
            Err(true) => drop(self.orders.remove(&id)),
            Err(false) => {}
        }
    }

    async fn change(&mut self, id: i64) {
        let (db, mut next) = (self.db.clone(), self.orders[&id].clone());
        let (other, rank) = (self.any(), self.random.i32(0..4));
        let matched = |updated: odm_core::store::Updated| updated.matched == 1;
        let result = match self.random.u8(..9) {
            _ if !next.is_live => {
                next.is_live = true;
                db.restore::<Order>(id).await.map(matched)
            }
            0 => {
                next.customer = other;
                db.update::<Order>(id).set(|o| o.customer().set(Id::new(other))).await.map(matched)
            }
            1 => {
                next.lines.iter_mut().for_each(|line| line.2 += 1);
                db.update::<Order>(id).set(|o| o.lines().each().quantity().inc(1)).await.map(matched)
            }
            2 => {
                let pushed = db.update::<Order>(id).set(|o| o.lines().push(line(other, 1))).returning_new().await;
                let added = pushed.iter().flatten().filter_map(|order| order.lines.last());
                next.lines.extend(added.map(|line| (other, line.price, 1)));
                pushed.map(|order| order.is_some())
            }
            3 => {
                next.lines.pop();
                db.update::<Order>(id).set(|o| o.lines().pop_last()).await.map(matched)
            }
            4 => {
                (next.paid, next.rank) = (!next.paid, rank);
                let patch: OrderPatch =
                    serde_json::from_value(serde_json::json!({ "paid": next.paid, "rank": rank })).unwrap();
                db.update::<Order>(id).patch(patch).await.map(matched)
            }
            5 => {
                next.lines.iter_mut().take(1).for_each(|line| line.2 += 2);
                let change = |order: &mut Order| order.lines.iter_mut().take(1).for_each(|line| line.quantity += 2);
                db.modify::<Order, _>(id, change).await.map(|_| true)
            }
            6 => {
                (next.customer, next.rank) = (other, rank);
                let replace = async {
                    let order = db.get::<Order>(id).required().await?;
                    db.replace(Order { customer: Id::new(other), rank, ..order }).await
                };
                replace.await.map(|_| true)
            }
            7 => {
                let club = self.random.bool().then(|| Id::new(other / 4));
                db.insert(Note { club, ..Note::builder().order(Id::new(id)).build() }).await.map(|_| true)
            }
            _ => {
                next.is_live = false;
                db.delete::<Order>(id).await
            }
        };
        match self.settle(result) {
            Ok(true) => drop(self.orders.insert(id, next)),
            Ok(false) => {
                let lost = self.orders.remove(&id).unwrap();
                assert!(lost.customer >= self.first_mortal(), "order {id} is lost: {lost:?}");
            }
            Err(true) => drop(self.orders.remove(&id)),
            Err(false) => {}
        }
    }

    async fn change_all_own(&mut self) {
        let (owner, rank, deletes) = (self.owner, self.random.i32(0..4), self.random.u8(..4) == 0);
        let chosen = |o: &Fields<Order>| o.owner().eq(owner) & o.rank().eq(rank);
        let result = match deletes {
            true => self.db.delete_many::<Order>().filter(chosen).purge().await.map(drop),
            false => self.db.update_many::<Order>().filter(chosen).set(|o| o.paid().set(true)).await.map(drop),
        };
        match self.settle(result) {
            Ok(()) if deletes => {
                self.absent.extend(self.orders.extract_if(.., |_, order| order.rank == rank).map(|(id, _)| id))
            }
            Ok(()) => self.orders.values_mut().for_each(|order| order.paid |= order.is_live && order.rank == rank),
            Err(true) => self.orders.retain(|_, order| order.rank != rank),
            Err(false) => {}
        }
    }

    /// Writes that show if they are applied twice: a plain increment, and one in a transaction with a receipt.
    async fn count(&mut self) {
        let (id, customer, kind) = (self.fresh_id(), self.random.i32(0..LASTING), self.random.u8(..4));
        let view = |db: &Odm| db.update::<Product>(0).set(|p| p.views().inc(1));
        let result = match kind {
            0 => view(&self.db).await.map(drop),
            1 => {
                let body = |tx: Odm| async move {
                    tx.insert(receipt(id, customer)).await?;
                    view(&tx).await.map(drop)
                };
                self.db.transaction(body).await
            }
            _ => self.db.insert(receipt(id, customer)).await.map(drop),
        };
        match self.settle(result) {
            Err(true) => self.views.1 += i64::from(kind < 2),
            known => {
                self.views.0 += i64::from(kind < 2 && known.is_ok());
                self.receipts.extend((kind > 0).then_some((id, known.is_ok())));
            }
        }
    }

    async fn rename_crowd(&mut self) {
        let name = self.fresh_id().to_string();
        let result = self.db.update::<Customer>(CROWDED).set(|c| c.name().set(name)).await;
        let _ = self.settle(result);
    }

    /// The customers before this one are never deleted, so no order of theirs may go missing.
    fn first_mortal(&self) -> i32 {
        LASTING.max(self.size * 3 / 4)
    }

    /// Changes what all writers share.
    async fn change_parent(&mut self) {
        let (db, name, id, group) = (self.db.clone(), self.fresh_id().to_string(), self.any(), self.any() / 4);
        let (mortal, price) = (self.random.i32(self.first_mortal()..self.size), self.random.i64(1..50));
        let (of_customer, of_product) = (db.update::<Customer>(id), db.update::<Product>(id));
        let result = match self.random.u8(..30) {
            0..3 => of_customer.set(|c| c.name().set(name)).await.map(drop),
            3..5 => of_customer.set(|c| c.region().set(Id::new(group))).await.map(drop),
            5..7 => of_customer.set(|c| c.clubs().add_to_set(Id::new(group))).await.map(drop),
            7 => db.update::<Club>(group).set(|c| c.members().add_to_set(Id::new(id))).await.map(drop),
            8 => db.update::<Club>(group).set(|c| c.members().pop_first()).await.map(drop),
            9 => db.delete::<Club>(group).await.map(drop),
            10 | 11 => db.insert(Club::builder().id(Id::new(group)).members([Id::new(id)]).build()).await.map(drop),
            12 => db.delete::<Customer>(mortal).await.map(drop),
            13 => db.delete::<Customer>(mortal).purge().await.map(drop),
            14..16 => db.restore::<Customer>(mortal).await.map(drop),
            16..19 => {
                db.update::<Customer>(mortal).set(|c| c.name().set(name)).upsert(customer(mortal)).await.map(drop)
            }
            19 => db.delete::<Region>(group).await.map(drop),
            20..22 => db.replace(Region::builder().id(Id::new(group)).name(name).build()).upsert().await.map(drop),
            22 => db.delete::<Product>(mortal).await.map(drop),
            23..27 => of_product.set(|p| p.name().set(name)).upsert(product(id)).await.map(drop),
            27 => of_product.set(|p| p.boxes().inc(1)).await.map(drop),
            _ => of_product.set(|p| p.price().set(price)).await.map(drop),
        };
        let _ = self.settle(result);
    }
}

/// Runs 16 writers, half on each handle, until `goes_on` says no of a writer's number of steps.
pub async fn run(
    handles: [&Odm; 2],
    (seed, size, expects_faults): (u64, i32, bool),
    goes_on: impl Fn(i64) -> bool + Clone + Send + 'static,
) -> Vec<Writer> {
    let start = |owner: i64| {
        let (mut writer, goes_on) =
            (Writer::new(handles[(owner / 8) as usize], seed, owner, size, expects_faults), goes_on.clone());
        tokio::spawn(async move {
            while goes_on(writer.steps) {
                writer.step().await;
            }
            writer
        })
    };
    futures_util::future::try_join_all((0..WRITERS).map(start)).await.unwrap()
}

/// Every acknowledged write is stored once, no refused one is, and all derived data is true.
pub async fn assert_nothing_lost(database: &Database, writers: &[Writer]) {
    let (orders, receipts) = (by_id(database, "orders").await, by_id(database, "receipts").await);
    for writer in writers {
        for (id, expected) in &writer.orders {
            let stored = orders.get(id).map(Expected::stored);
            let has_cascaded =
                expected.customer >= writer.first_mortal() && stored.as_ref().is_none_or(|order| !order.is_live);
            assert!(has_cascaded || stored.as_ref() == Some(expected), "order {id} is {stored:?}, not {expected:?}");
        }
        assert_eq!(writer.absent.iter().find(|id| orders.contains_key(id)), None, "this order should not exist");
        assert_eq!(writer.receipts.iter().find(|(id, is_stored)| receipts.contains_key(id) != **is_stored), None);
    }
    let sum = |of: fn(&Writer) -> i64| writers.iter().map(of).sum::<i64>();
    let (views, least) = (integer(&by_id(database, "products").await[&0], "views"), sum(|writer| writer.views.0));
    assert!((least..=least + sum(|writer| writer.views.1)).contains(&views), "{views} views, {least} acknowledged");
    oracle::assert_true(database).await;

    let (steps, acknowledged) = (sum(|writer| writer.steps), sum(|writer| writer.acknowledged as i64));
    println!(
        "{steps} operations, {acknowledged} acknowledged, {} of unknown outcome",
        sum(|writer| writer.unknown as i64)
    );
    assert!(acknowledged * 2 > steps, "most writes were refused, so the run shows little");
}
