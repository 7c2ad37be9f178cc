//! Simple calls skip the query compiler, unless they set an option. Both ways must give the same.

use std::assert_matches;

use mongodb::{
    Database, IndexModel,
    bson::{Document, doc},
};
use odm_core::prelude::*;

use crate::support::stored;

#[derive(Clone, Debug, PartialEq, Model)]
#[odm(collection = "parcels")]
struct Parcel {
    id: i32,
    #[odm(tenant)]
    depot: String,
    label: String,
    #[odm(alias = "mass")]
    weight: i32,
    #[odm(default)]
    stamps: i32,
    #[odm(range(max = 5))]
    priority: i32,
    note: Option<String>,
    to: Address,
    #[odm(default)]
    from: Address,
    via: Option<Address>,
    #[odm(updated_at)]
    updated_at: DateTime,
}

#[derive(Clone, Debug, Default, PartialEq, Embedded)]
struct Address {
    city: String,
    floor: i32,
}

/// Each is unusual in one way.
fn parcels() -> Vec<Document> {
    let oddities = [
        doc! {},
        doc! { "depot": "south" },
        doc! { "label": "$label", "note": "fragile", "stamps": 2 },
        doc! { "from": { "city": "Bern", "floor": 1 }, "via": { "city": "Bern", "floor": 2 } },
        doc! { "to": { "floor": 3i64, "city": "Bern", "bell": "left" } },
        doc! { "label": "newer", "to": { "city": "Rome", "floor": 0 }, "_schema_v": 2 },
        doc! { "label": "broken", "to": 5 },
    ];
    let parcel = |(id, oddity): (i32, Document)| {
        let mut parcel = doc! {
            "_id": id, "depot": "north", "label": "a", "mass": id, "priority": 1, "to": { "city": "Oslo", "floor": 0 },
            "updated_at": DateTime::from_millis(0),
        };
        parcel.extend(oddity);
        parcel
    };
    (0..).zip(oddities).map(parcel).collect()
}

async fn open(database: &Database, prefix: &str) -> Odm {
    let builder = Odm::builder(schema![Parcel]).clock(|| DateTime::from_millis(7));
    let db = builder.open(database.clone()).await.unwrap().with_prefix(prefix).tenant("north");
    db.collection::<Parcel>().insert_many(parcels()).await.unwrap();
    db
}

#[odm_core::test]
async fn simple_reads_find_what_compiled_ones_do(database: Database) {
    type Build = fn(&Fields<Parcel>) -> Filter<Parcel>;
    let db = open(&database, "").await;
    let cases: [(Build, &[i32]); 23] = [
        (|p| p.label().eq("a"), &[0, 3, 4]),
        (|p| p.label().eq("$label"), &[2]),
        (|p| p.label().eq("a") & p.label().eq("$label"), &[]),
        (|p| p.label().eq("a") & p.depot().eq("south"), &[]),
        (|p| p.to().city().eq("Bern") & p.to().floor().eq(3), &[4]),
        (|p| p.weight().eq(2), &[2]),
        (|p| p.stamps().eq(0) & p.label().eq("a"), &[0, 3, 4]),
        (|p| p.from().floor().eq(0) & p.label().eq("a"), &[0, 4]),
        (|p| p.via().city().eq("Bern"), &[3]),
        (|p| p.note().eq(None) & p.label().eq("a"), &[0, 3, 4]),
        (|p| p.id().gt(0) & p.id().lte(3), &[2, 3]),
        (|p| p.id().lt(3) & p.id().lt(5), &[0, 2]),
        (|p| p.label().eq("a") & p.label().lt("a"), &[]),
        (|p| p.label().lt("a") & p.label().eq("a"), &[]),
        (|p| p.label().lt("a") & p.depot().gte("north"), &[2]),
        (|p| p.to().floor().gte(3), &[4]),
        (|p| p.stamps().lt(1) & p.id().lt(5), &[0, 3, 4]),
        (|p| p.id().is_in([4, 1, 0, 4]), &[0, 4]),
        (|p| p.id().is_in([0; 0]), &[]),
        (|p| p.id().is_in([0, 2, 3]) & p.id().is_in([2, 3, 4]), &[2, 3]),
        (|p| p.id().is_in([0, 2, 3]) & p.id().gt(0) & p.label().is_in(["$label", "b"]), &[2]),
        (|p| p.label().eq("a") & p.depot().is_in(["south", "east"]), &[]),
        (|p| p.stamps().is_in([0, 1]) & p.id().lt(5), &[0, 3, 4]),
    ];
    for (at, (filter, ids)) in cases.into_iter().enumerate() {
        let found = db.find::<Parcel>().filter(filter).await.unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(|parcel| parcel.id)), ids, "filter {at}");
        assert_eq!(db.find::<Parcel>().filter(filter).comment("").await.unwrap(), found, "filter {at}");
    }
    type Order = fn(&Fields<Parcel>) -> Sort<Parcel>;
    let orders: [(Order, [i32; 3]); 5] = [
        (|p| p.id().desc(), [3, 2, 0]),
        (|p| p.to().city().asc().then(p.id().desc()), [3, 2, 0]),
        (|p| p.label().desc().then(p.label().asc()).then(p.id().asc()), [3, 4, 2]),
        (|p| p.weight().desc(), [3, 2, 0]),
        (|p| p.from().floor().desc().then(p.stamps().desc()).then(p.id().asc()), [2, 0, 4]),
    ];
    for (at, (order, ids)) in orders.into_iter().enumerate() {
        for limit in 0..4 {
            let find = db.find::<Parcel>().filter(|p| p.id().lt(5)).sort(order).skip(1).limit(limit as u64);
            let found = find.clone().await.unwrap();
            assert_eq!(Vec::from_iter(found.iter().map(|parcel| parcel.id)), ids[..limit], "order {at}");
            assert_eq!(find.comment("").await.unwrap(), found, "order {at}");
        }
    }
    for id in 0..8 {
        let (simple, compiled) = (db.get::<Parcel>(id).await, db.get::<Parcel>(id).comment("").await);
        assert_eq!(matches!(simple, Ok(Some(_))), [0, 2, 3, 4].contains(&id));
        assert_eq!(format!("{simple:?}"), format!("{compiled:?}"));
    }
}

#[odm_core::test]
async fn simple_updates_store_what_compiled_ones_do(database: Database) {
    type Build = fn(&Fields<Parcel>) -> Update<Parcel>;
    let (simple, compiled) = (open(&database, "simple_").await, open(&database, "compiled_").await);
    let updates: [Build; 10] = [
        |p| p.label().set("$b"),
        |p| p.label().set("c") & p.label().set("d"),
        |p| p.to().city().set("Graz") & p.to().floor().set(9),
        |p| p.weight().set(8),
        |p| p.stamps().set(4),
        |p| p.priority().set(6),
        |p| p.note().set("dry"),
        |p| p.note().set(None),
        |p| p.from().city().set("Graz"),
        |p| p.via().city().set("Graz"),
    ];
    for (at, update) in updates.into_iter().enumerate() {
        for id in 0..8 {
            let expected = compiled.update::<Parcel>(id).set(update).comment("").await;
            let result = simple.update::<Parcel>(id).set(update).await;
            assert_eq!(format!("{result:?}"), format!("{expected:?}"), "update {at} of parcel {id}");
        }
        assert_eq!(stored::<Parcel>(&simple).await, stored::<Parcel>(&compiled).await, "update {at}");
    }
    let (before, after) = (parcels(), stored::<Parcel>(&simple).await);
    assert_eq!((&after[1], &after[5]), (&before[1], &before[5]));
    assert_eq!(after[4].get_document("to").unwrap(), &doc! { "floor": 9, "city": "Graz", "bell": "left" });
    assert_eq!(after[4].get_datetime("updated_at").unwrap().timestamp_millis(), 7);
}

#[odm_core::test]
async fn simple_inserts_store_and_refuse_what_others_do(database: Database) {
    let (simple, compiled) = (open(&database, "simple_").await, open(&database, "compiled_").await);
    let usual = simple.get::<Parcel>(0).required().await.unwrap();
    let new = [
        (Parcel { id: 10, ..usual.clone() }, true),
        (Parcel { id: 11, depot: String::new(), ..usual.clone() }, true),
        (Parcel { id: 12, depot: "south".into(), ..usual.clone() }, false),
        (Parcel { id: 13, priority: 6, ..usual.clone() }, false),
        (Parcel { id: 14, label: "a".repeat(17 << 20), ..usual.clone() }, false),
        (usual.clone(), false),
    ];
    for (parcel, is_stored) in new {
        let expected = compiled.insert(parcel.clone()).comment("").await;
        let result = simple.insert(parcel).await;
        assert_eq!(result.is_ok(), is_stored);
        assert_eq!(format!("{result:?}").replace("simple_", "compiled_"), format!("{expected:?}"));
    }
    let after = stored::<Parcel>(&simple).await;
    assert_eq!((after.len(), after[8].get_str("depot").unwrap()), (9, "north"));
    assert_eq!(after[8].get_datetime("updated_at").unwrap().timestamp_millis(), 7);
    assert_eq!(after, stored::<Parcel>(&compiled).await);

    // The server's words for this refusal quote the document.
    let index = IndexModel::builder().keys(doc! { "note": "2dsphere" }).build();
    simple.collection::<Parcel>().delete_many(doc! {}).await.unwrap();
    simple.collection::<Parcel>().create_index(index).await.unwrap();
    let refused = simple.insert(Parcel { note: Some("secret".into()), ..usual }).await.unwrap_err();
    assert_matches!(&refused, odm_core::Error::Driver(cause) if cause.original().is_none());
}
