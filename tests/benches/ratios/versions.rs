//! `old_scan`, `migrate` and `large_migration`: people whose e-mail has moved and whose name has been split.

use std::time::Instant;

use futures_util::{StreamExt, TryStreamExt, stream};
use mongodb::{
    Collection, IndexModel,
    bson::{Document, RawDocumentBuf, doc},
};
use odm_core::{codec::from_bytes, prelude::*};
use serde::{Deserialize, Serialize};

use crate::{
    Result,
    data::samples,
    measure::{Cases, Rounds, ensure, floor, floor_of, ratio},
    models::Account,
};

#[derive(Debug, Clone, PartialEq, Model, Serialize, Deserialize)]
#[odm(collection = "people")]
#[schema_version(3)]
#[upgrade(to = 2, rename("email" => "contact.email"))]
#[upgrade(to = 3, with = split)]
struct Person {
    #[serde(rename = "_id")]
    id: ObjectId,
    given_name: String,
    family_name: String,
    contact: Contact,
    city: String,
    age: i32,
    balance: i64,
    active: bool,
    team: ObjectId,
    created_at: DateTime,
}

#[derive(Debug, Clone, PartialEq, Embedded, Serialize, Deserialize)]
struct Contact {
    email: String,
}

/// Version 1.
#[derive(Serialize, Deserialize)]
struct OldPerson {
    #[serde(rename = "_id")]
    id: ObjectId,
    name: String,
    email: String,
    city: String,
    age: i32,
    balance: i64,
    active: bool,
    team: ObjectId,
    created_at: DateTime,
}

#[derive(Serialize)]
struct Versioned {
    #[serde(flatten)]
    person: Person,
    _schema_v: i32,
}

#[derive(Embedded)]
struct Name {
    name: String,
}

#[derive(Embedded)]
struct Names {
    given_name: String,
    family_name: String,
}

fn split(old: Name) -> Names {
    let (given, family) = old.name.split_once(' ').unwrap_or((&old.name, ""));
    Names { given_name: given.to_owned(), family_name: family.to_owned() }
}

fn upgraded(OldPerson { id, name, email, city, age, balance, active, team, created_at }: OldPerson) -> Person {
    let Names { given_name, family_name } = split(Name { name });
    Person { id, given_name, family_name, contact: Contact { email }, city, age, balance, active, team, created_at }
}

fn old(Account { id, name, email, city, age, balance, active, team, created_at, .. }: Account) -> OldPerson {
    OldPerson { id, name, email, city, age, balance, active, team, created_at }
}

/// A handle on a collection of its own that holds these people in version 1.
async fn holding(odm: &Odm, prefix: &str, accounts: &[Account]) -> Result<Odm> {
    let db = Odm::new(odm.database().clone(), schema![Person]).await?.with_prefix(prefix);
    db.collection::<Person>().clone_with_type().insert_many(accounts.iter().cloned().map(old)).await?;
    Ok(db)
}

const SCAN_ROUNDS: Rounds = Rounds { warm_up: 1, timed: 20 };

pub async fn old_scan(odm: &Odm) -> Result<Cases> {
    let accounts = samples::<Account>(100_000);
    let (db, current) = (holding(odm, "", &accounts).await?, odm.database().collection::<Person>("current_people"));
    current.insert_many(accounts.into_iter().map(old).map(upgraded)).await?;
    let by_hand = async |_: usize| Ok(current.find(doc! {}).await?.try_collect::<Vec<_>>().await?);
    let measured = ratio(SCAN_ROUNDS, &by_hand, async |_| Ok(db.find::<Person>().await?)).await?;
    let raw = db.collection::<Person>();
    Ok(vec![("rename and function", measured), floor(SCAN_ROUNDS, &by_hand, |_| raw.find(doc! {})).await?])
}

pub async fn migrate(odm: &Odm) -> Result<Cases> {
    const ROUNDS: Rounds = Rounds { warm_up: 0, timed: 2 };
    let (accounts, mut sides) = (samples::<Account>(20_000), Vec::new());
    // The later half is the floor's.
    for round in 0..2 * ROUNDS.total() {
        let plain = holding(odm, &format!("plain{round}_"), &accounts).await?.collection::<Person>();
        sides.push((plain, holding(odm, &format!("odm{round}_"), &accounts).await?));
    }
    let by_hand = async |round: usize| {
        let (mut count, new): (_, Collection<Versioned>) = (0, sides[round].0.clone_with_type());
        let mut people = new.clone_with_type::<OldPerson>().find(doc! { "_schema_v": null }).await?;
        while let Some(person) = people.try_next().await? {
            let replacement = Versioned { person: upgraded(person), _schema_v: 3 };
            count += new.replace_one(doc! { "_id": replacement.person.id }, replacement).await?.modified_count;
        }
        Ok(count)
    };
    let measured = ratio(ROUNDS, &by_hand, async |round: usize| Ok(sides[round].1.migrate().await?.upgraded)).await?;
    let mut ready = Vec::new();
    for (_, db) in &sides[ROUNDS.total()..] {
        ready.push(replacements(db.collection::<Person>().name(), &accounts)?);
    }
    let floor = floor_of(
        ROUNDS,
        async |round: usize| by_hand(ROUNDS.total() + round).await,
        async |round: usize| commit_each(odm, std::mem::take(&mut ready[round])).await,
        |_, ()| Ok(()),
    )
    .await?;
    let stored = async |people: Collection<Document>| {
        Result::Ok(people.clone_with_type::<Person>().find(doc! {}).await?.try_collect::<Vec<_>>().await?)
    };
    for (plain, db) in sides {
        ensure(
            stored(plain).await? == stored(db.collection::<Person>()).await?,
            "the two sides stored different people",
        )?;
    }
    Ok(vec![("20,000 documents", measured), floor])
}

/// Commands that each replace a thousand people by their upgrades.
fn replacements(collection: &str, accounts: &[Account]) -> Result<Vec<RawDocumentBuf>> {
    let statement = |account: &Account| {
        let replacement = Versioned { person: upgraded(old(account.clone())), _schema_v: 3 };
        Ok(doc! { "q": { "_id": account.id }, "u": from_bytes::<Document>(&bson2::to_vec(&replacement)?)? })
    };
    let command = |accounts: &[Account]| {
        let updates = accounts.iter().map(statement).collect::<Result<Vec<_>>>()?;
        Ok(RawDocumentBuf::try_from(&doc! { "update": collection, "updates": updates })?)
    };
    accounts.chunks(1_000).map(command).collect()
}

/// Gives each command a transaction, two at a time.
async fn commit_each(odm: &Odm, commands: Vec<RawDocumentBuf>) -> Result<()> {
    let commit = async |command| {
        let mut session = odm.client().start_session().await?;
        session.start_transaction().await?;
        odm.database().run_raw_command(command).session(&mut session).await?;
        Ok(session.commit_transaction().await?)
    };
    stream::iter(commands).map(commit).buffer_unordered(2).try_collect().await
}

/// An indexed equality on a renamed path before any migration, and then the migration's time.
pub async fn large_migration(odm: &Odm) -> Result<String> {
    let mut lines = vec!["large_migration".to_owned()];
    for count in [100_000, 1_000_000] {
        let (prefix, mut email) = (format!("n{count}_"), String::new());
        let db = holding(odm, &prefix, &samples(1)).await?;
        for thousand in 0..count / 1_000 {
            let mut accounts = samples::<Account>(1_000 - usize::from(thousand == 0));
            accounts.iter_mut().for_each(|account| account.email.insert_str(0, &thousand.to_string()));
            db.collection::<Person>().clone_with_type().insert_many(accounts.iter().cloned().map(old)).await?;
            email = accounts.swap_remove(7).email;
        }
        db.sync().await?;
        for path in ["email", "contact.email"] {
            db.collection::<Person>().create_index(IndexModel::builder().keys(doc! { path: 1 }).build()).await?;
        }
        let start = Instant::now();
        ensure(
            db.find::<Person>().filter(|p| p.contact().email().eq(&email)).await?.len() == 1,
            "the person was not found",
        )?;
        let (lookup, start) = (start.elapsed(), Instant::now());
        ensure(db.migrate().await?.upgraded == count as u64, "some were not upgraded")?;
        lines.push(format!("  {count} old documents: first lookup {lookup:.1?}, migration {:.1?}", start.elapsed()));
    }
    Ok(lines.join("\n"))
}
