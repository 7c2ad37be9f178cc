//! The everyday calls, one behaviour at a time.

use std::{assert_matches, collections::BTreeMap, time::Duration};

use futures_util::future::join_all;
use mongodb::{
    bson::{Bson, Document, bson, doc},
    options::{Collation, CollationStrength},
};
use odm_core::{
    Error,
    prelude::*,
    store::{Change, Hooks, Upserted},
};

use crate::support::stored;

#[derive(Clone, Debug, PartialEq, Model)]
#[odm(collection = "items", index(text(name)), index(count, name = "by_count"))]
struct Item {
    id: i32,
    #[odm(unique)]
    name: String,
    count: i32,
    note: Option<String>,
    tags: Vec<String>,
    scores: BTreeMap<String, i32>,
    payment: Payment,
    maker: Option<Maker>,
    sellers: Vec<Maker>,
}

#[derive(Clone, Debug, PartialEq, Embedded)]
enum Payment {
    Cash,
    Card { digits: i32 },
    Voucher { digits: i32 },
}

#[derive(Clone, Debug, PartialEq, Embedded)]
struct Maker {
    name: String,
    city: String,
}

fn item(id: i32, name: &str) -> Item {
    let (name, tags, scores, sellers) = (name.to_owned(), Vec::new(), BTreeMap::new(), Vec::new());
    Item { id, name, count: id, note: None, tags, scores, payment: Payment::Cash, maker: None, sellers }
}

fn maker(name: &str) -> Maker {
    Maker { name: name.into(), city: "Oslo".into() }
}

/// Ids and counts go up from 0.
async fn fill(db: &Odm, names: &[&str]) {
    db.insert_many((0..).zip(names).map(|(id, name)| item(id, name))).await.unwrap();
}

async fn ids(db: &Odm, filter: impl FnOnce(&Fields<Item>) -> Filter<Item>) -> Vec<i32> {
    db.find::<Item>().filter(filter).sort(|i| i.id().asc()).await.unwrap().iter().map(|item| item.id).collect()
}

async fn column<M: Model>(db: &Odm, key: &str) -> Bson {
    stored::<M>(db).await.iter().map(|document| document.get(key).cloned().unwrap_or(Bson::Null)).collect()
}

#[odm_core::test(schema = schema![Item])]
async fn text_operators_take_their_operand_literally(db: Odm) {
    fill(&db, &["a.c", "abc", "ABC", "abc\n", "x\nabc", "Émile", r"\E(.*", "nul\0l"]).await;
    assert_eq!(ids(&db, |i| i.name().starts_with("a.")).await, [0]);
    assert_eq!(ids(&db, |i| i.name().starts_with("abc")).await, [1, 3]);
    assert_eq!(ids(&db, |i| i.name().ends_with("bc")).await, [1, 4]);
    assert_eq!(ids(&db, |i| i.name().contains(r"\E(.*")).await, [6]);
    assert_eq!(ids(&db, |i| i.name().contains("\0")).await, [7]);
    assert_eq!(ids(&db, |i| i.name().eq_ignore_case("aBc")).await, [1, 2]);
    assert_eq!(ids(&db, |i| i.name().starts_with_ignore_case("éM")).await, [5]);
    assert_eq!(ids(&db, |i| i.name().contains_ignore_case("Bc")).await, [1, 2, 3, 4]);
    assert_eq!(ids(&db, |i| !i.note().contains("")).await.len(), 8);
}

#[odm_core::test(schema = schema![Item])]
async fn a_regex_means_what_it_does_in_rust(db: Odm) {
    fill(&db, &["a.c", "abc", "ABC", "abc\n", "Émile"]).await;
    assert_eq!(ids(&db, |i| i.name().regex("^a.c$")).await, [0, 1]);
    assert_eq!(ids(&db, |i| i.name().regex("(?i)^ab")).await, [1, 2, 3]);
    assert_eq!(ids(&db, |i| i.name().regex(r"^\w{5}$")).await, [4]);
    assert_matches!(db.find::<Item>().filter(|i| i.name().regex("(")).await, Err(Error::Usage(_)));
}

#[odm_core::test(schema = schema![Item])]
async fn modulo_variants_and_raw_fragments_filter(db: Odm) {
    db.insert_many([
        item(-3, "a"),
        Item { payment: Payment::Card { digits: 7 }, ..item(1, "b") },
        Item { payment: Payment::Card { digits: 8 }, ..item(2, "c") },
        Item { payment: Payment::Voucher { digits: 7 }, ..item(3, "d") },
    ])
    .await
    .unwrap();
    assert_eq!(ids(&db, |i| i.count().modulo(2, 1)).await, [1, 3]);
    assert_eq!(ids(&db, |i| i.count().modulo(2, -1)).await, [-3]);
    assert_matches!(db.find::<Item>().filter(|i| i.count().modulo(0, 0)).await, Err(Error::Usage(_)));

    assert_eq!(ids(&db, |i| i.payment().is_cash()).await, [-3]);
    assert_eq!(ids(&db, |i| !i.payment().is_card()).await, [-3, 3]);
    assert_eq!(ids(&db, |i| i.payment().card().digits().eq(7)).await, [1]);
    assert_eq!(ids(&db, |i| i.payment().eq(Payment::Voucher { digits: 7 })).await, [3]);

    let raw = || Filter::<Item>::raw(doc! { "count": { "$gte": 2 } });
    assert_eq!(ids(&db, |i| raw() & i.count().lt(3)).await, [2]);
    assert_eq!(ids(&db, |i| !raw() | i.name().eq("d")).await, [-3, 1, 3]);
    db.update_many::<Item>().filter(|_| raw()).set(|i| i.count().mul(10)).await.unwrap();
    assert_eq!(column::<Item>(&db, "count").await, bson!([-3, 1, 20, 30]));
}

#[odm_core::test(schema = schema![Item])]
async fn full_text_ranks_by_score_and_takes_words_literally(db: Odm) {
    fill(&db, &["red lamp with long cable", "lamp", "red desk"]).await;
    let found = db.find::<Item>().filter(|_| Filter::text("lamps")).sort(|_| Sort::text_score()).scored();
    let found = found.await.unwrap();
    assert_eq!(found.iter().map(|(item, _)| item.id).collect::<Vec<_>>(), [1, 0]);
    assert!(found[0].1 > found[1].1 && found[1].1 > 0.0);
    assert_eq!(ids(&db, |_| Filter::text("lamp -red")).await, [0, 1, 2]);
    assert_eq!(ids(&db, |_| Filter::search("lamp -red")).await, [1]);
    assert_eq!(ids(&db, |i| Filter::text("red") & i.count().gt(0)).await, [2]);
    assert_eq!(db.find::<Item>().filter(|_| Filter::text("red")).count().await.unwrap(), 2);
}

#[odm_core::test(schema = schema![Item])]
async fn exists_offset_pages_and_loads(db: Odm) {
    fill(&db, &["a", "b", "c", "d", "e"]).await;
    let all = || db.find::<Item>().sort(|i| i.count().desc());
    assert!(all().skip(4).exists().await.unwrap());
    assert!(!all().skip(5).exists().await.unwrap() && !all().limit(0).exists().await.unwrap());
    assert!(!all().filter(|i| i.name().eq("z")).exists().await.unwrap());
    for (index, expected) in [(0, vec![4, 3]), (2, vec![0]), (3, vec![]), (u64::MAX, vec![])] {
        let page = all().offset_page(index, 2).await.unwrap();
        assert_eq!((page.items.iter().map(|i| i.id).collect::<Vec<_>>(), page.total, page.pages), (expected, 5, 3));
    }
    assert_matches!(all().offset_page(0, 0).await, Err(Error::Usage(_)));

    let loaded = db.load::<Item>([1, 9, 1, 3]).await.unwrap();
    assert_eq!((loaded.values().len(), loaded.get(Id::<Item>::new(3))), (2, Some(&item(3, "d"))));
    let loaded = db.load_by(Item::fields().name(), ["b", "z"]).await.unwrap();
    assert_eq!((loaded.get("b"), loaded.get("z")), (Some(&item(1, "b")), None));
}

#[derive(Debug, PartialEq, View)]
#[odm(of = Maker)]
struct Named {
    name: String,
}

#[derive(Debug, PartialEq, View)]
#[odm(of = Item)]
struct Label {
    #[odm(view)]
    maker: Option<Named>,
    #[odm(view)]
    sellers: Vec<Named>,
    #[odm(last = 1)]
    tags: Vec<String>,
}

#[odm_core::test(schema = schema![Item])]
async fn views_nest(db: Odm) {
    let (sellers, tags) = (vec![maker("s"), maker("t")], vec!["x".into(), "y".into()]);
    db.insert_many([item(0, "a"), Item { maker: Some(maker("m")), sellers, tags, ..item(1, "b") }]).await.unwrap();
    let named = |name: &str| Named { name: name.into() };
    assert_eq!(
        db.find::<Item>().sort(|i| i.id().asc()).select::<Label>().await.unwrap(),
        [
            Label { maker: None, sellers: vec![], tags: vec![] },
            Label { maker: Some(named("m")), sellers: vec![named("s"), named("t")], tags: vec!["y".into()] }
        ]
    );
}

#[odm_core::test(schema = schema![Item])]
async fn update_operators_store_what_they_say(db: Odm) {
    db.insert(Item { note: Some("n".into()), tags: vec!["a".into(), "b".into()], ..item(3, "a") }).await.unwrap();
    let update = || db.update::<Item>(3);
    update().set(|i| i.count().mul(4) & i.note().unset() & i.tags().add_to_set("$c")).await.unwrap();
    let same = update().set(|i| i.count().max(5) & i.tags().add_to_set("a")).await.unwrap();
    assert_eq!((same.matched, same.modified), (1, 0));
    assert_matches!(update().set(|i| i.count().mul(i32::MAX)).await, Err(Error::Overflow { .. }));
    let now = stored::<Item>(&db).await.remove(0);
    assert_eq!((&now["count"], &now["tags"], now.get("note")), (&bson!(12), &bson!(["a", "b", "$c"]), None));

    update().set(|i| i.count().max(20) & i.count().inc(1) & i.tags().pop_first() & i.tags().pop_last()).await.unwrap();
    let now = stored::<Item>(&db).await.remove(0);
    assert_eq!((&now["count"], &now["tags"]), (&bson!(21), &bson!(["b"])));
}

#[odm_core::test(schema = schema![Item])]
async fn a_map_key_is_never_a_path(db: Odm) {
    fill(&db, &["a", "b"]).await;
    let update = || db.update::<Item>(0);
    for key in ["plain", "a.b", "$inc", "$[]", "", "0"] {
        update().set(|i| i.scores().insert(key, 1)).await.unwrap();
        update().set(|i| i.scores().get(key).inc(2)).await.unwrap();
        assert_eq!(column::<Item>(&db, "scores").await, bson!([{ key: 3 }, {}]));
        assert_eq!(ids(&db, |i| i.scores().contains_key(key) & i.scores().get(key).eq(3)).await, [0]);
        update().set(|i| i.scores().remove(key)).await.unwrap();
        assert_eq!(column::<Item>(&db, "scores").await, bson!([{}, {}]));
    }
    assert_matches!(update().set(|i| i.scores().insert("a\0b", 1)).await, Err(Error::Usage(_)));
    assert!(ids(&db, |i| i.scores().contains_key("a\0b")).await.is_empty());
}

#[odm_core::test(schema = schema![Item])]
async fn an_update_returns_the_old_or_the_new_document(db: Odm) {
    fill(&db, &["a", "b"]).await;
    let raise = || db.update_one::<Item>().sort(|i| i.count().desc()).set(|i| i.count().inc(10));
    assert_eq!(raise().returning_old().await.unwrap(), Some(item(1, "b")));
    assert_eq!(raise().returning_new().await.unwrap(), Some(Item { count: 21, ..item(1, "b") }));
    assert_eq!(raise().filter(|i| i.count().lt(0)).returning_new().await.unwrap(), None);
    assert_eq!(column::<Item>(&db, "count").await, bson!([0, 21]));
}

#[odm_core::test(schema = schema![Item])]
async fn racing_upserts_insert_once(db: Odm) {
    let by_name = |id| {
        let update = db.update_one::<Item>().filter(|i| i.name().eq("a")).set(|i| i.count().inc(1));
        update.upsert(Item { count: 1, ..item(id, "a") }).into_future()
    };
    let by_id = |_| db.update::<Item>(50).set(|i| i.count().inc(1)).upsert(Item { count: 1, ..item(0, "b") });
    for results in [join_all((0..8).map(by_name)).await, join_all((0..8).map(by_id).map(|u| u.into_future())).await] {
        let results: Vec<_> = results.into_iter().map(Result::unwrap).collect();
        assert_eq!(results.iter().filter(|result| matches!(result, Upserted::Inserted(_))).count(), 1);
    }
    assert_eq!(column::<Item>(&db, "count").await, bson!([8, 8]));
    let clash = db.update::<Item>(60).set(|i| i.count().inc(1)).upsert(item(60, "a")).await;
    assert_matches!(clash, Err(Error::Duplicate { fields, .. }) if fields == ["name"]);
}

#[odm_core::test(schema = schema![Item])]
async fn replace_keeps_undeclared_fields(db: Odm) {
    db.insert(Item { note: Some("n".into()), maker: Some(maker("m")), ..item(0, "a") }).await.unwrap();
    db.collection::<Item>().update_one(doc! {}, doc! { "$set": { "extra": 1, "maker.extra": 2 } }).await.unwrap();
    db.replace(Item { maker: Some(maker("new")), ..item(0, "b") }).await.unwrap();
    let now = stored::<Item>(&db).await.remove(0);
    assert_eq!((&now["name"], &now["extra"]), (&bson!("b"), &bson!(1)));
    assert_eq!(now["maker"], bson!({ "name": "new", "city": "Oslo", "extra": 2 }));
    assert!(now.get_str("note").is_err());
    assert_matches!(db.replace(item(1, "c")).await, Err(Error::NotFound { .. }));
    db.replace(item(1, "c")).upsert().await.unwrap();
    assert_eq!(column::<Item>(&db, "name").await, bson!(["b", "c"]));
}

#[odm_core::test(schema = schema![Item])]
async fn modify_loses_no_change_where_save_conflicts(db: Odm) {
    fill(&db, &["a"]).await;
    let mut stale = db.edit::<Item>(0).await.unwrap();
    for result in join_all((0..12).map(|_| db.modify(0, |item: &mut Item| item.count += 1).into_future())).await {
        result.unwrap();
    }
    stale.count = 100;
    assert_matches!(stale.save().await, Err(Error::Conflict { paths, .. }) if paths == ["count"]);
    assert_eq!(column::<Item>(&db, "count").await, bson!([12]));
}

#[odm_core::test(schema = schema![Item])]
async fn duplicates_stop_an_insert_unless_ignored(db: Odm) {
    fill(&db, &["a"]).await;
    let values = [item(1, "a"), item(2, "b"), item(0, "c"), item(3, "b"), item(4, "d")];
    assert_eq!(db.insert_many(values).ignore_duplicates().await.unwrap(), [item(2, "b"), item(4, "d")]);
    let stopped = db.insert_many([item(5, "e"), item(6, "a"), item(7, "f")]).await;
    assert_matches!(stopped, Err(Error::Partial { done: 1, .. }));
    assert_eq!(column::<Item>(&db, "_id").await, bson!([0, 2, 4, 5]));
}

#[odm_core::test(schema = schema![Item])]
async fn duplicates_are_ignored_inside_a_transaction(db: Odm) {
    fill(&db, &["a"]).await;
    let values = [item(1, "a"), item(2, "b"), item(3, "b")];
    let kept = db.transaction(|tx| async move { tx.insert_many(values).ignore_duplicates().await }).await;
    assert_eq!(kept.unwrap(), [item(2, "b")]);
    assert_eq!(column::<Item>(&db, "_id").await, bson!([0, 2]));
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "accounts")]
struct Account {
    id: i32,
    #[odm(length(min = 2, max = 3), pattern = "^[a-zé]*$")]
    name: String,
    #[odm(email)]
    email: String,
    #[odm(range(min = 0, max = 10))]
    level: i32,
    #[odm(unique_items, length(max = 2))]
    roles: Vec<i32>,
    #[odm(check = even)]
    seats: i32,
    pets: Vec<Pet>,
}

#[derive(Clone, Debug, Embedded)]
struct Pet {
    #[odm(range(min = 0))]
    age: i32,
}

fn even(number: &i32) -> Result<(), &'static str> {
    if number % 2 == 0 { Ok(()) } else { Err("must be even") }
}

fn account() -> Account {
    let (name, email) = ("ééé".into(), "a@example.com".into());
    Account { id: 0, name, email, level: 10, roles: vec![1], seats: 2, pets: vec![Pet { age: 0 }] }
}

#[track_caller]
fn broken<T: std::fmt::Debug>(result: odm_core::Result<T>) -> Vec<String> {
    let Err(Error::Invalid { violations, .. }) = result else { panic!("{result:?}") };
    let mut paths: Vec<_> = violations.into_iter().map(|violation| violation.path).collect();
    paths.sort();
    paths
}

#[odm_core::test(schema = schema![Account])]
async fn whole_values_report_every_broken_constraint(db: Odm) {
    let pets = vec![Pet { age: 0 }, Pet { age: -1 }];
    let bad = Account { id: 0, name: "A".into(), email: "a".into(), level: 11, roles: vec![1, 1], seats: 1, pets };
    let all = ["email", "level", "name", "name", "pets.1.age", "roles", "seats"];
    assert_eq!(broken(db.insert(bad.clone()).await), all);
    assert_eq!(broken(db.replace(bad.clone()).upsert().await), all);
    db.insert(account()).await.unwrap();
    let before = stored::<Account>(&db).await;
    assert_eq!(broken(db.replace(bad.clone()).await), all);
    assert_eq!(broken(db.modify(0, move |account: &mut Account| *account = bad.clone()).await), all);
    assert_eq!(stored::<Account>(&db).await, before);
    assert!(db.collection::<Account>().update_one(doc! {}, doc! { "$set": { "level": 11 } }).await.is_err());
}

// Without `sync` there is no validator to catch what the library misses.
#[odm_core::test]
async fn updates_report_every_broken_constraint(database: mongodb::Database) {
    let db = Odm::new(database, schema![Account]).await.unwrap();
    db.insert(account()).await.unwrap();
    let (before, update) = (stored::<Account>(&db).await, || db.update::<Account>(0));
    assert_eq!(broken(update().set(|a| a.email().set("a") & a.seats().set(1)).await), ["email", "seats"]);
    assert_eq!(broken(update().set(|a| a.level().inc(1) & a.seats().inc(1)).await), ["level", "seats"]);
    assert_eq!(broken(update().set(|a| a.roles().push(1)).await), ["roles"]);
    assert_eq!(broken(update().set(|a| a.roles().push_all([2, 3])).await), ["roles"]);
    assert_eq!(broken(update().set(|a| a.pets().each().age().dec(1)).await), ["pets.0.age"]);
    assert_eq!(broken(db.update_many::<Account>().all().set(|a| a.level().mul(2)).await), ["level"]);
    assert_eq!(broken(update().set(|a| a.email().set("a") & a.level().inc(1)).await), ["email", "level"]);
    assert_eq!(stored::<Account>(&db).await, before);
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "entries")]
struct Entry {
    id: Id<Entry>,
    counts: Vec<Option<i32>>,
}

struct Audit;

impl Hooks<Item> for Audit {
    async fn after_write(&self, tx: &Odm, change: &Change<Item>) -> odm_core::Result<()> {
        let counts = [&change.before, &change.after].map(|item| item.as_ref().map(|item| item.count));
        tx.insert(Entry { id: Id::generate(), counts: counts.to_vec() }).await?;
        if counts[1] == Some(13) { Err(Error::hook("unlucky")) } else { Ok(()) }
    }
}

#[odm_core::test]
async fn after_write_hears_every_call_and_shares_its_transaction(database: mongodb::Database) {
    let db = Odm::builder(schema![Item, Entry]).hooks(Audit).open(database).await.unwrap();
    db.sync().await.unwrap();
    db.insert(item(0, "a")).await.unwrap();
    db.update::<Item>(0).set(|i| i.count().inc(1)).await.unwrap();
    db.update_many::<Item>().all().set(|i| i.count().inc(1)).await.unwrap();
    db.modify(0, |item: &mut Item| item.count = 3).await.unwrap();
    db.replace(Item { count: 4, ..item(0, "a") }).await.unwrap();
    assert_matches!(db.update::<Item>(0).set(|i| i.count().set(13)).await, Err(Error::Hook(_)));
    db.insert_many([item(1, "a"), item(5, "b")]).ignore_duplicates().await.unwrap();
    db.delete::<Item>(5).await.unwrap();
    db.delete_many::<Item>().all().await.unwrap();
    let expected = bson!([[null, 0], [0, 1], [1, 2], [2, 3], [3, 4], [null, 5], [5, null], [4, null]]);
    assert_eq!(column::<Entry>(&db, "counts").await, expected);
}

#[odm_core::test(schema = schema![Item])]
async fn driver_calls_join_a_transaction(db: Odm) {
    for (id, commits) in [(0, false), (1, true)] {
        let result = db.transaction(|tx| async move {
            tx.insert(item(id, "a")).await?;
            let (items, raise) = (tx.collection::<Item>(), doc! { "$inc": { "count": 10 } });
            tx.with_session(async move |session| items.update_one(doc! {}, raise).session(session).await).await?;
            assert_eq!(tx.get::<Item>(id).required().await?.count, id + 10);
            if commits { Ok(()) } else { Err(Error::hook("undo")) }
        });
        assert_eq!(result.await.is_ok(), commits);
    }
    assert_eq!(column::<Item>(&db, "count").await, bson!([11]));
    assert_matches!(db.with_session(async |_| Ok(())).await, Err(Error::Usage(_)));
}

#[odm_core::test(schema = schema![Item])]
async fn a_transaction_past_its_timeout_changes_and_holds_nothing(db: Odm) {
    fill(&db, &["a"]).await;
    let stuck = db.transaction(|tx| async move {
        tx.update::<Item>(0).set(|i| i.count().inc(100)).await?;
        std::future::pending::<odm_core::Result<()>>().await
    });
    assert_matches!(stuck.timeout(Duration::from_millis(300)).await, Err(Error::Timeout));
    db.update::<Item>(0).set(|i| i.count().inc(1)).timeout(Duration::from_secs(10)).await.unwrap();
    assert_eq!(column::<Item>(&db, "count").await, bson!([1]));
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "folders")]
struct Folder {
    id: Id<Folder>,
    #[odm(tenant)]
    team: String,
    #[computed(count(File), by = folder)]
    files: i64,
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "files")]
struct File {
    id: Id<File>,
    #[odm(tenant)]
    team: String,
    #[reference]
    folder: Id<Folder>,
}

#[odm_core::test(schema = schema![Folder, File])]
async fn a_reference_cannot_cross_tenants(db: Odm) {
    let (red, blue) = (db.tenant("red"), db.tenant("blue"));
    let own = red.insert(Folder::builder().build()).await.unwrap().id;
    let other = blue.insert(Folder::builder().build()).await.unwrap().id;
    let refused = red.insert(File::builder().folder(other).build()).await;
    assert_matches!(refused, Err(Error::MissingReference { .. }));
    let file = red.insert(File::builder().folder(own).build()).await.unwrap();
    for handle in [red, db.all_tenants()] {
        let refused = handle.update(file.id).set(|f| f.folder().set(other)).await;
        assert_matches!(refused, Err(Error::MissingReference { .. }));
    }
    assert_eq!(column::<File>(&db, "folder").await, bson!([own]));
    assert_eq!(column::<Folder>(&db, "files").await, bson!([1_i64, 0_i64]));
}

#[odm_core::test(schema = schema![Folder, File])]
async fn a_prefix_reaches_the_rules_too(db: Odm) {
    let (plain, prefixed) = (db.tenant("red"), db.with_prefix("eu_").tenant("red"));
    prefixed.sync().await.unwrap();
    let folder = prefixed.insert(Folder::builder().build()).await.unwrap().id;
    let file = || File::builder().folder(folder).build();
    prefixed.insert(file()).await.unwrap();
    assert_matches!(plain.insert(file()).await, Err(Error::MissingReference { .. }));
    assert_matches!(prefixed.delete(folder).await, Err(Error::Restricted { .. }));
    let counted = db.database().collection::<Document>("eu_folders").find_one(doc! {}).await.unwrap().unwrap();
    assert_eq!(counted.get_i64("files").unwrap(), 1);
    assert!(stored::<Folder>(&db).await.is_empty() && stored::<File>(&db).await.is_empty());
}

#[odm_core::test(schema = schema![Item])]
async fn hints_and_collations_reach_the_server(db: Odm) {
    fill(&db, &["a", "B", "c"]).await;
    let plan = |explained: Document| explained["queryPlanner"].as_document().unwrap()["winningPlan"].to_string();
    assert!(plan(db.find::<Item>().explain().await.unwrap()).contains("COLLSCAN"));
    assert!(plan(db.find::<Item>().hint("by_count").explain().await.unwrap()).contains("by_count"));
    assert!(db.find::<Item>().hint("absent").await.is_err() && db.find::<Item>().hint("absent").count().await.is_err());
    assert!(db.update_one::<Item>().hint("absent").set(|i| i.count().set(9)).await.is_err());

    let blind = || Collation::builder().locale("en").strength(CollationStrength::Secondary).build();
    let sorted = || db.find::<Item>().collation(blind()).sort(|i| i.name().asc());
    assert_eq!(sorted().await.unwrap().iter().map(|item| item.id).collect::<Vec<_>>(), [0, 1, 2]);
    assert_eq!(sorted().filter(|i| i.name().eq("b")).count().await.unwrap(), 1);
    let first = sorted().page(1, None).await.unwrap();
    assert_eq!(sorted().page(1, first.next.as_deref()).await.unwrap().items, [item(1, "B")]);
    let raise = || db.update_one::<Item>().collation(blind()).filter(|i| i.name().eq("b"));
    raise().set(|i| i.count().inc(1)).await.unwrap();
    raise().set(|i| i.count().inc(1) & i.count().mul(2)).await.unwrap();
    db.delete_many::<Item>().collation(blind()).filter(|i| i.name().eq("C")).await.unwrap();
    assert_eq!(column::<Item>(&db, "count").await, bson!([0, 6]));
}
