//! References and their copies, wherever they stand and whatever they name.

use std::{assert_matches, collections::BTreeMap};

use mongodb::{
    Database,
    bson::{Bson, Document, doc},
};
use odm_core::{Error, admin::FindingKind, prelude::*};

use crate::support::{observed, stored};

#[derive(Clone, Debug, Model)]
#[odm(collection = "people", id = i32, index(badge))]
struct Person {
    id: Id<Person>,
    name: String,
    badge: String,
    #[reference(on_delete = cascade)]
    boss: Option<Id<Person>>,
    #[reference(mirror = friends)]
    #[odm(default)]
    friends: Vec<Id<Person>>,
    #[odm(revision)]
    revision: i32,
}

fn person(id: i32) -> Person {
    Person::builder().id(Id::new(id)).name(format!("p{id}")).badge(format!("b{id}")).build()
}

#[derive(Clone, Debug, Embedded)]
struct Named {
    #[reference(on_delete = keep)]
    #[extended_ref(name)]
    id: Id<Person>,
    name: String,
}

fn named(id: i32) -> Named {
    Named::builder().id(Id::new(id)).build()
}

#[derive(Clone, Debug, Embedded)]
#[serde(tag = "kind")]
enum Payer {
    Nobody,
    Staff {
        #[extended_ref(name)]
        person: Id<Person>,
        name: String,
    },
}

#[derive(Clone, Debug, Embedded)]
enum Venue {
    Online,
    Home(Named),
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "events", id = i32)]
struct Event {
    id: Id<Event>,
    #[reference(on_delete = unset)]
    #[odm(default)]
    guests: Vec<Id<Person>>,
    #[reference(on_delete = unset)]
    #[odm(default)]
    roles: BTreeMap<String, Id<Person>>,
    #[reference(on_delete = unset)]
    #[odm(default)]
    tables: Vec<Vec<Id<Person>>>,
    #[odm(default)]
    seats: BTreeMap<String, Named>,
    host: Option<Named>,
    payer: Option<Payer>,
    venue: Option<Venue>,
    #[reference(dbref, on_delete = unset)]
    #[extended_ref(author_name = name)]
    author: Option<Id<Person>>,
    author_name: Option<String>,
    #[reference(to = Person.badge)]
    #[extended_ref(guard_name = name)]
    guard: Option<String>,
    guard_name: Option<String>,
}

fn event(id: i32) -> Event {
    Event::builder().id(Id::new(id)).build()
}

fn schema() -> Schema {
    schema![Person, Event]
}

async fn people(db: &Odm, count: i32) {
    db.insert_many((0..count).map(person)).await.unwrap();
}

async fn rename(db: &Odm, id: i32, name: &str) {
    db.update::<Person>(id).set(|p| p.name().set(name)).await.unwrap();
}

/// The first event's value at a dotted path.
async fn at(db: &Odm, path: &str) -> Bson {
    let event = Bson::from(stored::<Event>(db).await.remove(0));
    path.split('.').fold(event, |value, key| value.as_document().unwrap().get(key).cloned().unwrap_or(Bson::Null))
}

fn is_missing<T>(result: odm_core::Result<T>) -> bool {
    matches!(result, Err(Error::MissingReference { .. }))
}

#[odm_core::test(schema = schema())]
async fn a_missing_target_is_refused_at_any_depth(db: Odm) {
    let gone = Id::new(9);
    let events = [
        Event { guests: vec![gone], ..event(1) },
        Event { roles: [("chair".into(), gone)].into(), ..event(1) },
        Event { tables: vec![vec![], vec![gone]], ..event(1) },
        Event { seats: [("a".into(), named(9))].into(), ..event(1) },
        Event { host: Some(named(9)), ..event(1) },
        Event { payer: Some(Payer::Staff { person: gone, name: String::new() }), ..event(1) },
        Event { venue: Some(Venue::Home(named(9))), ..event(1) },
        Event { author: Some(gone), ..event(1) },
        Event { guard: Some("b9".into()), ..event(1) },
    ];
    db.insert(Event { payer: Some(Payer::Nobody), venue: Some(Venue::Online), ..event(1) }).await.unwrap();
    let before = stored::<Event>(&db).await;
    for event in events {
        assert!(is_missing(db.insert(Event { id: Id::new(2), ..event.clone() }).await), "{event:?}");
        assert!(is_missing(db.replace(event.clone()).await), "{event:?}");
    }
    assert!(is_missing(db.update::<Event>(1).set(|e| e.guests().push(gone)).await));
    assert!(is_missing(db.update::<Event>(1).set(|e| e.roles().insert("chair", gone)).await));
    assert!(is_missing(db.update_many::<Event>().all().set(|e| e.host().set(named(9))).await));
    assert_eq!(stored::<Event>(&db).await, before);
}

#[odm_core::test(schema = schema())]
async fn unset_takes_the_id_out_of_lists_maps_and_dbrefs(db: Odm) {
    people(&db, 2).await;
    let [goes, stays] = [0, 1].map(Id::new);
    let roles = [("a.b".into(), goes), ("chair".into(), goes), ("$clerk".into(), stays)].into();
    let tables = vec![vec![goes, stays, goes], vec![goes]];
    db.insert(Event { guests: vec![goes, stays, goes], roles, tables, author: Some(goes), ..event(1) }).await.unwrap();
    assert_eq!(at(&db, "author").await, doc! { "$ref": "people", "$id": 0 }.into());
    rename(&db, 0, "Ada").await;
    assert_eq!(at(&db, "author_name").await, "Ada".into());

    db.delete(goes).await.unwrap();
    assert_eq!(at(&db, "guests").await, vec![1].into());
    assert_eq!(at(&db, "roles").await, doc! { "$clerk": 1 }.into());
    assert_eq!(at(&db, "tables").await, vec![vec![1], vec![]].into());
    assert_eq!((at(&db, "author").await, at(&db, "author_name").await), (Bson::Null, Bson::Null));
}

#[odm_core::test(schema = schema())]
async fn copies_follow_in_structs_maps_and_variants_through_every_call(db: Odm) {
    people(&db, 2).await;
    let payer = Some(Payer::Staff { person: Id::new(0), name: "stale".into() });
    let seats = [("a".into(), named(0)), ("b".into(), named(1)), ("c".into(), named(0))].into();
    db.insert(Event { seats, host: Some(named(0)), payer, venue: Some(Venue::Home(named(0))), ..event(1) })
        .await
        .unwrap();
    let expect = async |name: &str| {
        for path in ["seats.a.name", "seats.c.name", "host.name", "payer.name", "venue.Home.name"] {
            assert_eq!(at(&db, path).await, name.into(), "{path}");
        }
        assert_eq!(at(&db, "seats.b.name").await, "p1".into());
    };
    expect("p0").await;
    rename(&db, 0, "update").await;
    expect("update").await;
    db.update_many::<Person>().filter(|p| p.badge().eq("b0")).set(|p| p.name().set("many")).await.unwrap();
    expect("many").await;
    db.update::<Person>(0).set(|p| p.name().set("upsert")).upsert(person(0)).await.unwrap();
    expect("upsert").await;
    let edited = db.modify::<Person, _>(0, |p| p.name = "edit".into()).await.unwrap();
    expect("edit").await;
    db.replace(Person { name: "replace".into(), ..edited }).await.unwrap();
    expect("replace").await;
    db.bulk().push(db.update::<Person>(0).set(|p| p.name().set("bulk"))).await.remove(0).unwrap();
    expect("bulk").await;
    db.transaction(|tx| async move { tx.update::<Person>(0).set(|p| p.name().set("inside")).await }).await.unwrap();
    expect("inside").await;

    assert_matches!(db.delete::<Person>(0).await, Err(Error::Restricted { path, .. }) if path == "payer.person");
    db.update::<Event>(1).set(|e| e.payer().set(Payer::Nobody) & e.host().id().set(Id::new(1))).await.unwrap();
    assert_eq!(at(&db, "host").await, doc! { "id": 1, "name": "p1" }.into());
    db.delete::<Person>(0).await.unwrap();
    assert_eq!(at(&db, "seats.a").await, doc! { "id": 0, "name": "inside" }.into());
    db.insert(person(0)).await.unwrap();
    assert_eq!(at(&db, "seats.a.name").await, "p0".into());
}

#[odm_core::test(schema = schema())]
async fn a_reference_to_another_key_makes_it_unique_and_holds_it(db: Odm) {
    people(&db, 2).await;
    let twin = db.insert(Person { badge: "b0".into(), ..person(2) }).await;
    assert_matches!(twin, Err(Error::Duplicate { .. }));
    assert!(db.sync().await.unwrap().steps.is_empty());

    db.insert(Event { guard: Some("b0".into()), ..event(1) }).await.unwrap();
    rename(&db, 0, "Ada").await;
    assert_eq!(at(&db, "guard_name").await, "Ada".into());
    let rekey = async |id| db.update::<Person>(id).set(|p| p.badge().set("new")).await;
    assert_matches!(rekey(0).await, Err(Error::Restricted { .. }));
    assert_eq!(rekey(1).await.unwrap().modified, 1);
    let guards = db.load_by(Person::fields().badge(), ["b0", "b1"]).await.unwrap();
    assert_eq!((guards.get("b0").map(|guard| &*guard.name), guards.get("b1").is_none()), (Some("Ada"), true));
}

#[odm_core::test(schema = schema())]
async fn a_cascade_runs_down_a_chain_or_not_at_all(db: Odm) {
    let under = |id: i32| Person { boss: Some(Id::new((id + 3) % 4)), ..person(id) };
    db.insert_many((0..4).map(under).chain([Person { friends: vec![Id::new(2)], ..person(4) }])).await.unwrap();
    db.insert(Event { guard: Some("b3".into()), guests: vec![Id::new(1), Id::new(4)], ..event(1) }).await.unwrap();
    let before = (stored::<Person>(&db).await, stored::<Event>(&db).await);
    assert_eq!(before.0[2].get_array("friends").unwrap(), &[4.into()]);

    assert_matches!(db.delete::<Person>(0).await, Err(Error::Restricted { .. }));
    assert_eq!((stored::<Person>(&db).await, stored::<Event>(&db).await), before);
    db.update::<Event>(1).set(|e| e.guard().unset()).await.unwrap();
    db.delete::<Person>(0).await.unwrap();
    let left = stored::<Person>(&db).await;
    assert_eq!((left.len(), left[0].get_array("friends").unwrap().len()), (1, 0));
    assert_eq!(at(&db, "guests").await, vec![4].into());
}

#[odm_core::test(schema = schema())]
async fn a_large_cascade_that_meets_a_restrict_changes_nothing(db: Odm) {
    db.insert_many((0..1_100).map(|id| Person { boss: Some(Id::new(0)), ..person(id) })).await.unwrap();
    db.insert(Event { guard: Some("b1099".into()), ..event(1) }).await.unwrap();
    assert_matches!(db.delete::<Person>(0).await, Err(Error::Restricted { .. }));
    assert_eq!((stored::<Person>(&db).await.len(), db.backlog().await.unwrap().tasks), (1_100, 0));
}

#[odm_core::test(schema = schema())]
async fn a_touch_is_a_real_write_that_leaves_the_revision_alone(db: Odm) {
    people(&db, 1).await;
    let mut edit = db.edit::<Person>(0).await.unwrap();
    db.insert(Event { guests: vec![Id::new(0)], ..event(1) }).await.unwrap();
    let touched = stored::<Person>(&db).await.remove(0);
    assert_eq!((touched.get("_odm"), touched.get("revision")), (Some(&doc! { "touch": 1i64 }.into()), Some(&0.into())));
    edit.name = "Ada".into();
    edit.save().await.unwrap();
}

#[odm_core::test(schema = schema())]
async fn sync_indexes_each_reference_outside_a_map(db: Odm) {
    let mut names = db.collection::<Event>().list_index_names().await.unwrap();
    names.sort();
    let keys = ["author.$id", "guard", "guests", "host.id", "payer.person", "tables", "venue.Home.id"];
    assert_eq!(names[1..], keys.map(|key| format!("{key}_1")));
}

#[derive(View)]
#[odm(of = Person)]
struct Report {
    name: String,
    boss: Option<Id<Person>>,
}

#[odm_core::test(schema = schema())]
async fn a_page_loads_each_relation_in_one_query(db: Odm) {
    db.insert_many((0..20).map(|id| Person { boss: Some(Id::new(id / 10)), ..person(id) })).await.unwrap();
    db.insert_many((0..100).map(|id| Event { host: Some(named(10 + id % 10)), ..event(id) })).await.unwrap();
    db.delete::<Person>(19).await.unwrap();
    let (db, commands) = observed(db.database(), schema()).await;

    let events = db.find::<Event>().sort(|e| e.id().asc()).await.unwrap();
    let ids: Vec<_> = events.iter().flat_map(|event| &event.host).map(|host| host.id).collect();
    let hosts = db.get_many(&ids).select::<Report>().await.unwrap();
    let bosses = db.load(hosts.iter().flatten().filter_map(|host| host.boss)).select::<Report>().await.unwrap();
    let latest = db.find::<Event>().sort(|e| e.id().desc()).limit(2).for_each(&ids[..3], |e, id| e.host().id().eq(*id));
    let latest: Vec<Vec<_>> =
        latest.await.unwrap().iter().map(|own| own.iter().map(|e| *e.id.key()).collect()).collect();
    assert_eq!(commands.take(), ["find", "find", "find", "aggregate"]);

    let names: Vec<_> = hosts.into_iter().map(|host| host.map(|host| host.name)).collect();
    assert_eq!(names, (0..100).map(|id| (id % 10 < 9).then(|| format!("p1{}", id % 10))).collect::<Vec<_>>());
    assert_eq!((bosses.values().len(), &*bosses.get(Id::new(1)).unwrap().name), (1, "p1"));
    assert_eq!(latest, [[90, 80], [91, 81], [92, 82]]);
    db.client().clone().shutdown().await;
}

#[odm_core::test(schema = schema())]
async fn verify_names_dangling_references_and_repair_applies_their_rules(db: Odm) {
    people(&db, 1).await;
    db.insert_many([1, 2].map(|id| Person { boss: Some(Id::new(0)), ..person(id) })).await.unwrap();
    db.insert(Event { guests: vec![Id::new(0)], guard: Some("b0".into()), ..event(1) }).await.unwrap();
    db.insert(Event { guard: Some("b2".into()), ..event(2) }).await.unwrap();
    db.collection::<Person>().delete_one(doc! { "_id": 0 }).await.unwrap();
    let listed = |report: odm_core::admin::Report| {
        let mut all: Vec<_> = report
            .findings
            .iter()
            .map(|found| format!("{} {} {:?} {}", found.id, found.path, found.kind, found.mended))
            .collect();
        all.sort();
        all
    };

    let found =
        ["1 boss Dangling false", "1 guard Dangling false", "1 guests.0 Dangling false", "2 boss Dangling false"];
    assert_eq!(listed(db.verify().await.unwrap()), found);
    let report = db.repair().await.unwrap();
    let blocked = report.findings.iter().find(|found| found.kind == FindingKind::Failed).unwrap();
    assert!(blocked.to_string().contains("still referred to by `guard`"), "{blocked}");
    assert_eq!(
        listed(report),
        ["1 boss Dangling true", "1 guard Dangling false", "1 guests.0 Dangling true", "2  Failed false"]
    );
    assert_eq!((stored::<Person>(&db).await.len(), at(&db, "guests").await), (1, Bson::Array(vec![])));
}

#[odm_core::test(schema = shop_models::schema())]
async fn an_import_keeps_what_was_sold_and_an_insert_does_not(db: Odm) {
    use crate::support::*;
    let (ada, lamp) = (customer(&db, "Ada").await, product(&db, 300).await);
    let old = |product| shop_models::LineItem { name: "Old".into(), price: 7, ..line(product, 1) };
    let gone = Id::generate();
    let sold = order(ada.id, vec![old(lamp.id), old(gone)], shop_models::Status::Delivered);
    assert!(is_missing(db.insert(sold.clone()).await));
    db.insert(sold.clone()).import().await.unwrap();
    db.insert(order(ada.id, vec![old(lamp.id)], shop_models::Status::Delivered)).await.unwrap();

    let orders = stored::<shop_models::Order>(&db).await;
    let item = |product, name, price: i64| {
        Bson::from(doc! { "product": product, "name": name, "price": price, "quantity": 1 })
    };
    assert_eq!(orders[0].get("_id"), Some(&sold.id.into()));
    assert_eq!(orders[0].get_array("items").unwrap(), &[item(lamp.id, "Lamp", 7), item(gone, "Old", 7)]);
    assert_eq!(orders[1].get_array("items").unwrap(), &[item(lamp.id, "Lamp", 300)]);
    assert_eq!(stored::<shop_models::Customer>(&db).await[0].get_i64("total_spent").unwrap(), 314);
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "accounts", id = i32)]
struct Account {
    id: Id<Account>,
    #[odm(tenant)]
    team: String,
    number: i32,
    name: String,
    #[computed(count(Payment), by = account)]
    payments: i32,
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "payments")]
struct Payment {
    id: Id<Payment>,
    #[odm(tenant)]
    team: String,
    #[reference(to = Account.number, on_delete = cascade)]
    #[extended_ref(name)]
    account: i32,
    name: String,
}

#[derive(Model)]
#[odm(collection = "audits")]
struct Audit {
    id: Id<Audit>,
    #[reference(to = Account.number)]
    account: i32,
}

#[odm_core::test(schema = schema![Account, Payment])]
async fn rules_stay_within_a_tenant_when_keys_repeat(db: Odm) {
    for (id, team) in [(1, "red"), (2, "blue")] {
        let db = db.tenant(team);
        assert!(is_missing(db.insert(Payment::builder().account(7).build()).await));
        db.insert(Account::builder().id(Id::new(id)).number(7).name(team).build()).await.unwrap();
        db.insert(Payment::builder().account(7).build()).await.unwrap();
    }
    db.tenant("red").update::<Account>(1).set(|a| a.name().set("new")).await.unwrap();
    let column =
        |documents: Vec<Document>, key| documents.iter().map(|own| own.get(key).unwrap().clone()).collect::<Vec<_>>();
    assert_eq!(column(stored::<Payment>(&db).await, "name"), ["new".into(), "blue".into()]);
    assert_eq!(column(stored::<Account>(&db).await, "payments"), [1.into(), 1.into()]);
    db.tenant("red").delete::<Account>(1).await.unwrap();
    assert_eq!(column(stored::<Payment>(&db).await, "team"), ["blue".into()]);
    assert!(schema![Account, Payment, Audit].check().unwrap_err().to_string().contains("each tenant has its own keys"));
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "drafts")]
struct Draft {
    id: Id<Draft>,
    #[extended_ref(name)]
    author: Id<Person>,
    name: String,
    #[odm(deleted_at)]
    deleted_at: Option<DateTime>,
}

#[odm_core::test]
async fn a_restored_child_gets_the_copies_of_its_new_target(database: Database) {
    let db = Odm::new(database, schema![Person, Draft]).await.unwrap();
    people(&db, 1).await;
    let draft = db.insert(Draft::builder().author(Id::new(0)).build()).await.unwrap();
    db.delete(draft.id).await.unwrap();
    db.delete::<Person>(0).await.unwrap();
    assert!(is_missing(db.restore(draft.id).await));
    db.insert(Person { name: "another".into(), ..person(0) }).await.unwrap();
    db.restore(draft.id).await.unwrap();
    assert_eq!(stored::<Draft>(&db).await[0].get_str("name").unwrap(), "another");
}
