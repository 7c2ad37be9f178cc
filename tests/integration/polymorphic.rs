//! Models with variants, against a plain list.

use std::assert_matches;

use futures_util::future::try_join_all;
use mongodb::bson::doc;
use odm_core::{Error, prelude::*};

use crate::{explain::examined_by, support::*};

#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "goods", index(details.book.code, unique), index(details.shirt.size))]
struct Good {
    id: i32,
    price: i64,
    #[odm(flatten)]
    details: Details,
}

#[derive(Debug, Clone, PartialEq, Embedded)]
#[odm(tag = "kind", rename_all = "snake_case")]
enum Details {
    Book(Book),
    Shirt { code: i32, size: i32 },
    Voucher,
}

#[derive(Debug, Clone, PartialEq, Embedded)]
struct Book {
    code: i32,
    #[odm(range(min = 1))]
    pages: i32,
}

#[derive(Debug, PartialEq, View)]
#[odm(of = Good)]
struct Row {
    price: i64,
    #[odm(from = details.book.pages)]
    pages: Option<i32>,
}

fn details(id: i32, kind: u8) -> Details {
    [Details::Book(Book { code: id, pages: 1 }), Details::Shirt { code: 1, size: id }, Details::Voucher]
        [usize::from(kind)]
    .clone()
}

#[odm_core::test(schema = schema![Good])]
async fn common_and_variant_fields_agree_with_a_list(db: Odm) {
    let work = |task: i32| {
        let (db, mut random) = (db.clone(), fastrand::Rng::with_seed(task as u64));
        tokio::spawn(async move {
            let fresh = (task * 10..task * 10 + 10).map(|id| Good { id, price: 0, details: details(id, id as u8 % 3) });
            let mut own = db.insert_many(fresh).await.unwrap();
            for _ in 0..40 {
                let (good, g) = (&mut own[random.usize(0..10)], Good::fields());
                let change = match (random.u8(0..3), &mut good.details) {
                    (0, _) => {
                        good.details = details(good.id, random.u8(0..3));
                        g.details().set(&good.details)
                    }
                    (_, details) => {
                        if let Details::Book(book) = details {
                            book.pages += 1;
                        }
                        good.price += 1;
                        g.price().inc(1) & g.details().book().pages().inc(1)
                    }
                };
                db.update::<Good>(good.id).set(|_| change).await.unwrap();
            }
            own
        })
    };
    let goods = try_join_all((0..4).map(work)).await.unwrap().concat();
    for (stored, good) in stored::<Good>(&db).await.iter().zip(&goods) {
        let own = match &good.details {
            Details::Book(Book { code, pages }) => doc! { "kind": "book", "code": code, "pages": pages },
            Details::Shirt { code, size } => doc! { "kind": "shirt", "code": code, "size": size },
            Details::Voucher => doc! { "kind": "voucher" },
        };
        assert_eq!(*stored, doc! { "_id": good.id, "price": good.price }.into_iter().chain(own).collect());
    }
    let book = |good: &Good| if let Details::Book(book) = &good.details { Some(book.clone()) } else { None };
    let all = db.find::<Good>().sort(|g| g.id().asc());
    assert_eq!(
        all.clone().narrow(|g| g.details().book()).await.unwrap(),
        Vec::from_iter(goods.iter().filter_map(book))
    );
    let rows = goods.iter().map(|good| Row { price: good.price, pages: book(good).map(|book| book.pages) });
    assert_eq!(all.select::<Row>().await.unwrap(), Vec::from_iter(rows));

    let code = goods.iter().find_map(book).unwrap().code;
    let twin = db.insert(Good { id: 99, price: 0, details: details(code, 0) }).await;
    assert_matches!(twin, Err(Error::Duplicate { .. }));
    let by_code = async |db: Odm| {
        assert!(db.find::<Good>().filter(|g| g.details().book().code().eq(code)).one().await.unwrap().is_some())
    };
    assert_eq!(examined_by(&db, schema![Good], by_code).await, [1]);
    for bad in
        [doc! { "kind": "book", "code": 500, "pages": 0 }, doc! { "kind": "shirt", "code": 1 }, doc! { "kind": "hat" }]
    {
        assert!(
            db.collection::<Good>()
                .insert_one(doc! { "_id": 99, "price": 0 }.into_iter().chain(bad).collect::<mongodb::bson::Document>())
                .await
                .is_err()
        );
    }
}

#[derive(Debug, Clone, PartialEq, Model)]
#[odm(collection = "notices", tag = "type", id = i32, index(mail.to))]
#[schema_version(2)]
#[upgrade(to = 2, rename("address" => "to"))]
enum Notice {
    Mail(Mail),
    Restock {
        id: Id<Notice>,
        #[extended_ref(price)]
        good: Id<Good>,
        price: i64,
        seen: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Embedded)]
struct Mail {
    #[odm(rename = "_id")]
    id: Id<Notice>,
    to: String,
    text: String,
}

#[odm_core::test(schema = schema![Good, Notice])]
async fn an_enum_is_a_model(db: Odm) {
    db.insert(Good { id: 1, price: 5, details: Details::Voucher }).await.unwrap();
    db.collection::<Notice>()
        .insert_one(doc! { "_id": 1, "type": "Mail", "address": "ada", "text": "" })
        .await
        .unwrap();
    db.insert(Notice::Restock { id: 2.into(), good: 1.into(), price: 0, seen: false }).await.unwrap();
    db.update::<Good>(1).set(|g| g.price().set(6)).await.unwrap();
    db.update_many::<Notice>().filter(|n| n.id().gt(Id::new(0))).set(|n| n.restock().seen().set(true)).await.unwrap();

    // Two edits of different fields of one variant do not conflict.
    let (mut first, mut second) = (db.edit::<Notice>(1).await.unwrap(), db.edit::<Notice>(1).await.unwrap());
    let (Notice::Mail(one), Notice::Mail(other)) = (&mut *first, &mut *second) else { panic!("not a mail") };
    (one.to, other.text) = ("grace".into(), "hello".into());
    first.save().await.unwrap();
    second.save().await.unwrap();
    let expected = [
        doc! { "_id": 1, "type": "Mail", "to": "grace", "text": "hello", "_schema_v": 2 },
        doc! { "_id": 2, "type": "Restock", "good": 1, "price": 6i64, "seen": true, "_schema_v": 2 },
    ];
    assert_eq!(stored::<Notice>(&db).await, expected);
    let mails =
        db.find::<Notice>().filter(|n| n.mail().to().eq("grace")).narrow(|n| n.mail()).page(5, None).await.unwrap();
    assert_eq!(mails.items, [Mail { id: 1.into(), to: "grace".into(), text: "hello".into() }]);

    db.replace(Notice::Mail(Mail { id: 2.into(), to: "x".into(), text: "y".into() })).await.unwrap();
    assert_eq!(
        stored::<Notice>(&db).await[1],
        doc! { "_id": 2, "type": "Mail", "to": "x", "text": "y", "_schema_v": 2 }
    );
    assert!(db.delete::<Good>(1).await.unwrap());
}

#[derive(Model)]
#[odm(collection = "things", tag = "type")]
enum WithoutId {
    Book(Book),
}

#[test]
fn a_variant_needs_an_id() {
    assert!(schema![WithoutId].check().unwrap_err().to_string().contains("the variant `Book` needs an id"));
}
