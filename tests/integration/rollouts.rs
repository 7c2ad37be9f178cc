//! Programs one release apart on one collection: through a rename, a function step and a rollback.

use std::{
    assert_matches,
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use futures_util::{TryStreamExt, future::try_join_all};
use mongodb::{Database, bson::doc};
use odm_core::{Error, prelude::*};

use crate::support::observed;

#[derive(Embedded)]
struct Euros {
    euros: i64,
}

#[derive(Embedded)]
struct Cents {
    cents: i64,
}

fn to_cents(old: Euros) -> Cents {
    Cents { cents: old.euros * 100 }
}

fn to_euros(new: Cents) -> Euros {
    Euros { euros: new.cents / 100 }
}

/// What each account should hold, in euros.
type Ledger = Arc<Mutex<BTreeMap<String, i64>>>;

macro_rules! release {
    ($model:ident $(#[$version:meta])* { $name:ident, $balance:ident, $euro:literal }) => {
        #[derive(Debug, Model)]
        #[odm(collection = "accounts")]
        $(#[$version])*
        struct $model {
            id: Id<$model>,
            #[odm(unique)]
            $name: String,
            $balance: i64,
        }

        impl $model {
            /// Syncs as a starting program does, and serves from three tasks.
            async fn serve(database: &Database, ledger: &Ledger, stage: u64) {
                let (db, _) = observed(database, schema![$model]).await;
                db.sync().await.unwrap();
                let task = |task: u64| tokio::spawn(Self::work(db.clone(), ledger.clone(), stage, task + $euro * 10 + stringify!($name).len() as u64));
                try_join_all((0..3).map(task)).await.unwrap();
                db.client().clone().shutdown().await;
            }

            async fn work(db: Odm, ledger: Ledger, stage: u64, seed: u64) {
                let mut random = fastrand::Rng::with_seed(stage * 10_000 + seed);
                for step in 0..20 {
                    let known: Vec<_> = ledger.lock().unwrap().keys().cloned().collect();
                    let name = random.choice(known.clone()).unwrap_or_default();
                    let named = |a: &Fields<Self>| a.$name().eq(&name) & a.$balance().gte(0);
                    match if known.is_empty() { 0 } else { random.u8(0..6) } {
                        // Both releases try the same names, of which each may be taken once.
                        0 | 1 => {
                            let name = format!("n{stage}-{step}");
                            match db.insert(Self::builder().$name(&name).$balance(0).build()).await {
                                Ok(_) => assert_eq!(ledger.lock().unwrap().insert(name, 0), None),
                                Err(error) => assert_matches!(error, Error::Duplicate { .. }),
                            }
                        }
                        2 => assert_eq!(db.find::<Self>().filter(named).await.unwrap().len(), 1),
                        3 => {
                            let all = db.find::<Self>().filter(|a| a.$name().is_in(&known) & a.$balance().gte(0));
                            assert_eq!(all.count().await.unwrap(), known.len() as u64);
                        }
                        kind => {
                            let deposit = |a: &Fields<Self>| a.$balance().inc($euro);
                            let updated = match kind {
                                4 => db.update_one::<Self>().filter(named).set(deposit).await,
                                _ => db.update_many::<Self>().filter(named).set(deposit).await,
                            };
                            assert_eq!(updated.unwrap().modified, 1);
                            *ledger.lock().unwrap().get_mut(&name).unwrap() += 1;
                        }
                    }
                }
            }
        }
    };
}

release!(First #[upgrade(to = 2, rename("login" => "name"))] { login, euros, 1 });
release!(
    Second
    #[schema_version(2)]
    #[upgrade(to = 2, rename("login" => "name"))]
    #[upgrade(to = 3, with = to_cents, back = to_euros)]
    { name, euros, 1 }
);
release!(
    Third
    #[schema_version(3)]
    #[upgrade(to = 2, rename("login" => "name"))]
    #[upgrade(to = 3, with = to_cents)]
    { name, cents, 100 }
);

#[odm_core::test]
async fn neighbouring_releases_serve_together_and_roll_back(database: Database) {
    let (database, ledger) = (&database, &Ledger::default());
    First::serve(database, ledger, 0).await;
    tokio::join!(First::serve(database, ledger, 1), Second::serve(database, ledger, 1));
    First::serve(database, ledger, 2).await;
    Second::serve(database, ledger, 3).await;
    tokio::join!(Second::serve(database, ledger, 4), Third::serve(database, ledger, 4));
    Second::serve(database, ledger, 5).await;
    Third::serve(database, ledger, 6).await;
    assert_eq!(
        Odm::new(database.clone(), schema![Third]).await.unwrap().migrate().await.unwrap().finished,
        ["accounts"]
    );

    let stored: Vec<mongodb::bson::Document> =
        database.collection("accounts").find(doc! {}).await.unwrap().try_collect().await.unwrap();
    let mut stored: Vec<_> = stored
        .iter()
        .map(|account| (account.get_str("name").unwrap().to_owned(), account.get_i64("cents").unwrap() / 100))
        .collect();
    stored.sort();
    assert_eq!(stored, Vec::from_iter(ledger.lock().unwrap().clone()));
    assert!(stored.iter().map(|(_, euros)| euros).sum::<i64>() > 100);
}
