//! Attributes against a plain map.

use std::{
    assert_matches,
    collections::{BTreeMap, HashMap},
};

use futures_util::future::try_join_all;
use mongodb::bson::doc;
use odm_core::{
    Error,
    attribute::{Attribute, Value},
    prelude::*,
};

use crate::{explain::examined_by, support::*};

#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "wares")]
struct Ware {
    id: i32,
    #[attributes]
    #[odm(default)]
    specs: BTreeMap<String, Attribute>,
    #[attributes]
    #[odm(default)]
    stock: HashMap<i32, u8>,
}

const KEYS: [&str; 4] = ["width", "a.b", "$k", ""];

fn value(random: &mut fastrand::Rng) -> Value {
    let all = [
        random.i32(0..5).into(),
        (f64::from(random.i32(0..10)) / 2.0).into(),
        ["$v", "red"][random.usize(0..2)].into(),
        true.into(),
    ];
    random.choice(all).unwrap()
}

fn same_type(left: &Value, right: &Value) -> bool {
    let is_number = |value: &Value| matches!(value, Value::Integer(_) | Value::Float(_));
    is_number(left) && is_number(right) || std::mem::discriminant(left) == std::mem::discriminant(right)
}

#[odm_core::test(schema = schema![Ware])]
async fn racing_writers_and_queries_agree_with_maps(db: Odm) {
    db.insert_many((0..12).map(|id| Ware::builder().id(id).build())).await.unwrap();
    // Each task writes one key of every document, and all count in one entry of `stock`.
    let work = |task: usize| {
        let (db, mut random, key) = (db.clone(), fastrand::Rng::with_seed(task as u64), KEYS[task]);
        tokio::spawn(async move {
            let (mut own, w) = (BTreeMap::<i32, Attribute>::new(), Ware::fields());
            for step in 0..60 {
                let (id, value) = (step % 12, value(&mut random));
                let change = match random.u8(0..8) {
                    0 => own.remove(&id).map_or(w.specs().remove(key), |_| w.specs().get(key).unset()),
                    1 => {
                        own.remove(&id);
                        w.specs().remove(key)
                    }
                    2 => {
                        own.entry(id).and_modify(|attribute| attribute.unit = Some("kg".into()));
                        w.specs().unit(key).set("kg")
                    }
                    3 | 4 => {
                        own.entry(id).or_insert(0.into()).value = value.clone();
                        w.specs().get(key).set(value)
                    }
                    _ => {
                        let attribute = Attribute { value, unit: random.bool().then(|| "cm".into()) };
                        own.insert(id, attribute.clone());
                        w.specs().insert(key, attribute)
                    }
                };
                db.update::<Ware>(id).set(|_| change).await.unwrap();
                db.update::<Ware>(id).set(|w| w.stock().get(7).inc(1)).await.unwrap();
            }
            own
        })
    };
    let written = try_join_all((0..4).map(work)).await.unwrap();
    let specs = |id| {
        KEYS.iter().zip(&written).filter_map(|(key, own)| Some((key.to_string(), own.get(&id)?.clone()))).collect()
    };
    let wares: Vec<_> = (0..12).map(|id| Ware { id, specs: specs(id), stock: [(7, 20)].into() }).collect();
    for (stored, ware) in stored::<Ware>(&db).await.iter().zip(&wares) {
        assert_eq!(stored.get("stock"), Some(&vec![doc! { "k": 7, "v": 20 }].into()));
        assert_eq!(stored.get_array("specs").unwrap().len(), ware.specs.len());
    }

    let random = &mut fastrand::Rng::with_seed(9);
    for _ in 0..120 {
        let (key, operand, like, w) =
            (KEYS[random.usize(0..4)], value(random), &wares[random.usize(0..12)], Ware::fields());
        let at = |ware: &Ware| ware.specs.get(key).map(|attribute| attribute.value.clone());
        let (filter, holds): (_, &dyn Fn(&Ware) -> bool) = match random.u8(0..7) {
            0 => (w.specs().get(key).eq(&operand), &|ware| at(ware).as_ref() == Some(&operand)),
            1 => (w.specs().get(key).ne(&operand), &|ware| at(ware).as_ref() != Some(&operand)),
            2 => (w.specs().get(key).gte(&operand), &|ware| {
                at(ware).is_some_and(|own| same_type(&own, &operand) && own >= operand)
            }),
            3 => (w.specs().get(key).is_none(), &|ware| at(ware).is_none()),
            4 => (w.specs().contains_key(key), &|ware| at(ware).is_some()),
            5 => (w.specs().eq(&like.specs), &|ware| ware.specs == like.specs),
            _ => (w.specs().unit(key).eq("cm"), &|ware| {
                ware.specs.get(key).is_some_and(|own| own.unit.as_deref() == Some("cm"))
            }),
        };
        let mut expected: Vec<_> = wares.iter().filter(|ware| holds(ware)).cloned().collect();
        expected.sort_by(|left, right| at(left).partial_cmp(&at(right)).unwrap());
        let find = db.find::<Ware>().filter(|_| filter).sort(|w| w.specs().get(key).asc());
        let first = find.clone().page(5, None).await.unwrap();
        let rest = match &first.next {
            Some(token) => find.page(20, Some(token)).await.unwrap().items,
            None => Vec::new(),
        };
        assert_eq!([first.items, rest].concat(), expected);
    }
}

#[odm_core::test(schema = schema![Ware])]
async fn one_index_serves_every_key_and_stored_extras_survive(db: Odm) {
    let ware = |id: i32| {
        Ware::builder()
            .id(id)
            .specs(BTreeMap::from([("width".into(), Attribute::new(id, "cm")), ("depth".into(), 30.into())]))
            .build()
    };
    db.insert_many((0..50).map(ware)).await.unwrap();
    let by_width = async |db: Odm| {
        assert_eq!(db.find::<Ware>().filter(|w| w.specs().get("width").eq(30)).await.unwrap(), [ware(30)]);
        assert_eq!(db.find::<Ware>().filter(|w| w.specs().get("width").gte(47.5)).await.unwrap().len(), 2);
    };
    assert_eq!(examined_by(&db, schema![Ware], by_width).await, [1, 2]);

    let wares = db.collection::<Ware>();
    wares.update_one(doc! { "_id": 0 }, doc! { "$set": { "specs.1.source": "lab" } }).await.unwrap();
    db.update::<Ware>(0).set(|w| w.specs().insert("width", 4) & w.specs().remove("depth")).await.unwrap();
    assert_eq!(
        stored::<Ware>(&db).await[0].get("specs"),
        Some(&vec![doc! { "k": "width", "v": 4i64, "source": "lab" }].into())
    );

    assert!(
        wares.update_one(doc! { "_id": 0 }, doc! { "$push": { "specs": { "k": "list", "v": [] } } }).await.is_err()
    );
    wares.update_one(doc! { "_id": 0 }, doc! { "$push": { "specs": { "k": "width", "v": 5 } } }).await.unwrap();
    assert_matches!(db.get::<Ware>(0).await, Err(error @ Error::Decode { .. }) if error.to_string().contains("each attribute once"));
}

#[odm_core::test(schema = schema![Ware])]
async fn a_collation_does_not_merge_keys(db: Odm) {
    let specs = [("a", 1), ("A", 2)].map(|(key, value)| (key.to_owned(), Attribute::from(value)));
    db.insert(Ware::builder().id(1).specs(BTreeMap::from(specs)).build()).await.unwrap();
    db.update::<Ware>(1).collation(ignoring_case()).set(|w| w.specs().insert("a", 9)).await.unwrap();
    assert_eq!(db.collection::<Ware>().count_documents(doc! { "specs": { "k": "A", "v": 2 } }).await.unwrap(), 1);
}

#[odm_core::test(schema = schema![Ware])]
async fn a_repeated_key_is_reported_and_an_exact_repeat_mended(db: Odm) {
    let ware = |id, second| doc! { "_id": id, "specs": [{ "k": "a", "v": 1 }, { "k": "a", "v": second }] };
    db.collection::<Ware>().insert_many([ware(1, 1), ware(2, 2)]).await.unwrap();
    assert_eq!(db.verify().await.unwrap().faults, 2);
    assert_eq!(db.repair().await.unwrap().remaining, 1);
    assert_eq!(stored::<Ware>(&db).await, [doc! { "_id": 1, "specs": [{ "k": "a", "v": 1 }] }, ware(2, 2)]);
}
