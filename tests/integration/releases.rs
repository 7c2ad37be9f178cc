//! What `sync` does when one release's declarations follow another's.

use std::assert_matches;

use mongodb::{Database, bson::doc};
use odm_core::{Error, admin::SyncNote, prelude::*};

use crate::{support::*, sync::indexes};

async fn open(database: &Database, schema: Schema) -> Odm {
    Odm::new(database.clone(), schema).await.unwrap()
}

macro_rules! posts {
    ($($name:ident: $($index:meta),*;)*) => {$(
        #[derive(Debug, Model)]
        #[odm(collection = "posts", $($index),*)]
        struct $name {
            id: i32,
            title: String,
            body: String,
            at: DateTime,
        }
    )*};
}

posts! {
    Monthly: index(at, ttl = "30d"), index(text(title));
    Yearly: index(at, ttl = "365d"), index(text(title), text(body));
    Lasting: index(at);
}

#[odm_core::test]
async fn an_older_release_does_not_shorten_an_expiry_and_a_removed_one_is_named(database: Database) {
    let expiry = async || indexes(&database, "posts").await["at_1"].get("expireAfterSeconds").map(ToString::to_string);
    for schema in [schema![Monthly], schema![Yearly], schema![Monthly]] {
        open(&database, schema).await.sync().await.unwrap();
    }
    assert_eq!(expiry().await, Some((365 * 86_400).to_string()));
    assert!(indexes(&database, "posts").await.contains_key("title_text_body_text"));

    let db = open(&database, schema![Lasting]).await;
    let note = SyncNote::UndeclaredExpiry { collection: "posts".into(), name: "at_1".into() };
    assert!(db.sync().await.unwrap().notes.contains(&note));
    db.sync().drop_undeclared().await.unwrap();
    assert_eq!(expiry().await, None);
}

#[odm_core::test]
async fn a_hand_made_text_index_is_replaced_only_on_request(database: Database) {
    database
        .run_command(doc! { "createIndexes": "posts", "indexes": [{ "key": { "body": "text" }, "name": "mine" }] })
        .await
        .unwrap();
    let db = open(&database, schema![Monthly]).await;
    assert_eq!(
        db.sync().await.unwrap().notes,
        [SyncNote::OtherTextIndex { collection: "posts".into(), name: "mine".into() }]
    );
    db.sync().drop_undeclared().await.unwrap();
    assert_eq!(Vec::from_iter(indexes(&database, "posts").await.into_keys()), ["_id_", "at_1", "title_text"]);
}

#[derive(Model)]
#[odm(collection = "users")]
struct OldUser {
    id: i32,
    #[odm(unique)]
    mail: String,
    #[odm(deleted_at)]
    deleted_at: Option<DateTime>,
}

#[derive(Debug, Model)]
#[odm(collection = "users")]
#[schema_version(2)]
#[upgrade(to = 2, rename("mail" => "email"))]
struct User {
    id: i32,
    #[odm(unique)]
    email: String,
    #[odm(deleted_at)]
    deleted_at: Option<DateTime>,
}

#[odm_core::test(schema = schema![OldUser])]
async fn a_partial_unique_index_on_a_renamed_path_refuses_no_new_document(old: Odm) {
    old.insert(OldUser::builder().id(0).mail("0").build()).await.unwrap();
    let db = open(old.database(), schema![User]).await;
    db.sync().await.unwrap();
    db.insert_many([1, 2].map(|id| User::builder().id(id).email(id.to_string()).build())).await.unwrap();
    assert!(old.collection::<OldUser>().insert_one(doc! { "_id": 3, "mail": "0" }).await.is_err());
    assert!(db.sync().await.unwrap().steps.is_empty());
}

macro_rules! ledger {
    ($module:ident, { $($total:tt)* }, $($version:tt)*) => {
        mod $module {
            use odm_core::prelude::*;

            #[derive(Model)]
            #[odm(collection = "funds", id = i32)]
            pub struct Fund {
                pub id: Id<Fund>,
                $($total)*
            }

            #[derive(Model)]
            #[odm(collection = "gifts")]
            $($version)*
            pub struct Gift {
                pub id: i32,
                #[reference]
                pub fund: Id<Fund>,
                pub amount: i64,
            }

            pub fn schema() -> Schema {
                schema![Fund, Gift]
            }
        }
    };
}

#[derive(Embedded)]
struct Amount {
    amount: i64,
}

fn to_cents(old: Amount) -> Amount {
    Amount { amount: old.amount * 100 }
}

ledger!(euros, { #[computed(sum(Gift.amount), by = fund)] pub raised: i64 },);
ledger!(uncounted, {},);
ledger!(cents, { #[computed(sum(Gift.amount), by = fund)] pub raised: i64 }, #[schema_version(2)] #[upgrade(to = 2, with = super::to_cents)]);

#[odm_core::test(schema = euros::schema())]
async fn a_total_is_rebuilt_when_it_returns_and_when_a_step_changes_its_input(db: Odm) {
    let raised = async || stored::<euros::Fund>(&db).await[0].get_i64("raised").unwrap();
    let fund = db.insert(euros::Fund::builder().id(Id::new(1)).build()).await.unwrap().id;
    db.insert(euros::Gift { id: 1, fund, amount: 5 }).await.unwrap();

    let between = open(db.database(), uncounted::schema()).await;
    between.sync().await.unwrap();
    between.insert(uncounted::Gift { id: 2, fund: Id::new(1), amount: 2 }).await.unwrap();
    db.sync().force().await.unwrap();
    assert_eq!(raised().await, 7);

    open(db.database(), cents::schema()).await.sync().await.unwrap();
    assert_eq!(raised().await, 700);
}

macro_rules! ticks {
    ($($name:ident: $window:literal),*) => {$(
        #[derive(Model)]
        #[odm(collection = "ticks")]
        #[bucket(key = source, time = at, window = $window)]
        struct $name {
            source: i32,
            at: DateTime,
        }
    )*};
}

ticks!(Hourly: "1h", Daily: "1d", Minutely: "1m");

#[odm_core::test(schema = schema![Hourly])]
async fn a_window_can_grow_to_a_multiple_and_cannot_shrink(db: Odm) {
    let at = DateTime::from_millis(90 * 60_000);
    db.insert(Hourly { source: 1, at }).await.unwrap();
    let refused = open(db.database(), schema![Minutely]).await.sync().indexes_only().await;
    assert_matches!(refused, Err(Error::Schema(why)) if why.contains("reach across"));
    let daily = open(db.database(), schema![Daily]).await;
    daily.sync().await.unwrap();
    daily.insert(Daily { source: 1, at }).await.unwrap();
    assert_eq!(daily.find::<Daily>().filter(|t| t.at().gte(at)).count().await.unwrap(), 2);

    // The day's own bucket starts first, and holds the latest event.
    let hour = |hour: i64| DateTime::from_millis(hour * 3_600_000);
    db.insert_many((2..15).map(|at| Hourly { source: 1, at: hour(at) })).await.unwrap();
    daily.insert(Daily { source: 1, at: hour(20) }).await.unwrap();
    let latest = daily.find::<Daily>().filter(|t| t.source().eq(1)).sort(|t| t.at().desc()).one().await.unwrap();
    assert_eq!(latest.unwrap().at, hour(20));
}
