//! What every call has: options, a span, a scope, and a way down to the driver.

use std::{
    assert_matches,
    fmt::Write,
    sync::{
        Arc, Mutex,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use futures_util::TryStreamExt;
use mongodb::{
    Client, Database,
    bson::{Document, RawDocumentBuf, bson, doc},
    event::{EventHandler, command::CommandEvent},
    options::{ClientOptions, Collation, CollationStrength, ReadConcern, ReadPreference, WriteConcern},
};
use odm_core::{
    Error,
    local::Scratch,
    prelude::*,
    store::{Change, Hooks},
};
use tracing::{Dispatch, Metadata, instrument::WithSubscriber, span};

use crate::support::stored;

#[derive(Clone, Debug, PartialEq, Model)]
#[odm(collection = "cards", id = i32)]
#[schema_version(2)]
#[upgrade(to = 2, rename("heading" => "title"))]
struct Card {
    id: Id<Card>,
    #[odm(tenant)]
    team: String,
    title: String,
    labels: Vec<String>,
    #[odm(created_at)]
    created_at: DateTime,
    #[odm(updated_at)]
    updated_at: DateTime,
    #[odm(deleted_at)]
    deleted_at: Option<DateTime>,
}

fn card(id: i32, title: &str) -> Card {
    Card::builder().id(Id::new(id)).title(title).labels(["a".to_owned()]).build()
}

fn ids(cards: impl IntoIterator<Item = Card>) -> Vec<i32> {
    cards.into_iter().map(|card| card.id.into_key()).collect()
}

#[odm_core::test(schema = schema![Card])]
async fn reads_are_composed_at_run_time(db: Odm) {
    let db = db.tenant("red");
    db.insert_many([card(1, "b"), card(2, "a"), card(3, "b")]).await.unwrap();
    let sorts = SortOptions::new().allow("name", Card::fields().title()).allow("id", Card::fields().id());
    let list = |title: Option<&str>, order| {
        db.find::<Card>().filter_if(title, |c, title| c.title().eq(title)).sort(|_| sorts.parse(order).unwrap())
    };
    assert_eq!(ids(list(None, "name, -id").await.unwrap()), [2, 3, 1]);
    assert_eq!(ids(list(Some("b"), "id").stream().try_collect::<Vec<_>>().await.unwrap()), [1, 3]);
    assert_eq!(ids(list(None, "-id").skip(1).one().await.unwrap()), [2]);
    assert!(matches!(sorts.parse("title"), Err(Error::Usage(_))));
    let latest = list(None, "-id").limit(1).for_each(["b", "z", "a"], |c, title| c.title().eq(title)).await.unwrap();
    assert_eq!(latest.into_iter().map(ids).collect::<Vec<_>>(), [vec![3], vec![], vec![2]]);
    let many = db.get_many::<Card>([3, 9, 1, 3]).await.unwrap();
    assert_eq!(many.into_iter().map(ids).collect::<Vec<_>>(), [vec![3], vec![], vec![1], vec![3]]);
    assert_matches!(db.get::<Card>(9).required().await, Err(Error::NotFound { id, .. }) if id == "9");

    let token = list(None, "name").page(1, None).await.unwrap().next.unwrap();
    for at in 0..token.len() {
        let damaged = format!("{}{}{}", &token[..at], if &token[at..=at] == "A" { "B" } else { "A" }, &token[at + 1..]);
        for damaged in [&damaged, &token[..at]] {
            assert_matches!(list(None, "name").page(1, Some(damaged)).await, Err(Error::PageToken));
        }
    }
    assert_matches!(list(None, "-name").page(1, Some(&token)).await, Err(Error::PageToken));
}

#[derive(Clone, Debug, Model)]
#[odm(collection = "counters")]
struct Counter {
    id: i32,
    value: i32,
}

#[odm_core::test(schema = schema![Counter])]
async fn a_sorted_update_counts_a_change_only_if_there_is_one(db: Odm) {
    db.insert_many([1, 2].map(|id| Counter { id, value: 0 })).await.unwrap();
    for modified in [1, 0] {
        let counts = db.update_one::<Counter>().sort(|c| c.id().desc()).set(|c| c.value().set(5)).await.unwrap();
        assert_eq!((counts.matched, counts.modified), (1, modified));
    }
    assert_eq!(stored::<Counter>(&db).await, [doc! { "_id": 1, "value": 0 }, doc! { "_id": 2, "value": 5 }]);
}

#[odm_core::test]
async fn the_clock_stamps_every_write_and_a_soft_delete_is_undone(database: Database) {
    let millis = Arc::new(AtomicI64::new(0));
    let clock = millis.clone();
    let builder = Odm::builder(schema![Card]).clock(move || DateTime::from_millis(clock.load(Ordering::Relaxed)));
    let db = builder.open(database).await.unwrap().tenant("red");
    let check_and_tick = async |deleted: bool| {
        let (card, now) = (stored::<Card>(&db).await.remove(0), millis.fetch_add(1, Ordering::Relaxed));
        let stamps = ["created_at", "updated_at", "deleted_at"].map(|key| card.get_datetime(key).ok().copied());
        assert_eq!(stamps, [Some(0), Some(now), deleted.then_some(now)].map(|at| at.map(DateTime::from_millis)));
    };
    db.insert(card(1, "a")).await.unwrap();
    check_and_tick(false).await;
    db.update::<Card>(1).set(|c| c.title().set("b")).await.unwrap();
    check_and_tick(false).await;
    db.update_many::<Card>().all().set(|c| c.title().set("c")).await.unwrap();
    check_and_tick(false).await;
    db.modify(1, |card: &mut Card| card.title = "d".into()).await.unwrap();
    check_and_tick(false).await;
    db.replace(Card { team: "red".into(), ..card(1, "e") }).await.unwrap();
    check_and_tick(false).await;
    db.delete::<Card>(1).await.unwrap();
    check_and_tick(true).await;

    let find = || db.find::<Card>();
    let counts = [find().count().await, find().with_deleted().count().await, find().only_deleted().count().await];
    assert_eq!(counts.map(Result::unwrap), [0, 1, 1]);
    assert_eq!(db.update::<Card>(1).set(|c| c.title().set("f")).await.unwrap().matched, 0);
    db.restore::<Card>(1).await.unwrap();
    check_and_tick(false).await;
    assert!(db.delete::<Card>(1).purge().await.unwrap() && stored::<Card>(&db).await.is_empty());
}

struct RoundDown;

impl Hooks<Counter> for RoundDown {
    async fn before_write(&self, _: &Odm, change: &mut Change<Counter>) -> odm_core::Result<()> {
        let counter = change.after.as_mut().ok_or_else(|| Error::hook("counters are for ever"))?;
        counter.value -= counter.value % 10;
        Ok(())
    }
}

#[odm_core::test]
async fn before_write_edits_or_refuses_every_call(database: Database) {
    let db = Odm::builder(schema![Counter]).hooks(RoundDown).open(database).await.unwrap();
    db.sync().await.unwrap();
    db.insert_many((1..=5).map(|id| Counter { id, value: 11 })).await.unwrap();
    db.modify(2, |counter: &mut Counter| counter.value = 22).await.unwrap();
    let bulk = db
        .bulk()
        .push(db.update::<Counter>(3).set(|c| c.value().set(33)))
        .push(db.update_many::<Counter>().filter(|c| c.id().eq(4)).set(|c| c.value().set(44)))
        .push(db.replace(Counter { id: 5, value: 55 }))
        .push(db.update::<Counter>(6).set(|c| c.value().inc(1)).upsert(Counter { id: 6, value: 66 }));
    assert!(bulk.await.iter().all(Result::is_ok));
    assert_matches!(db.delete::<Counter>(1).await, Err(Error::Hook(_)));
    assert_matches!(db.delete_many::<Counter>().all().await, Err(Error::Hook(_)));
    assert_eq!(stored::<Counter>(&db).await, Vec::from_iter((1..=6).map(|id| doc! { "_id": id, "value": id * 10 })));
}

#[odm_core::test(schema = schema![Card])]
async fn a_collation_widens_the_filter_but_not_the_tenant_or_the_operators(db: Odm) {
    #[derive(Embedded)]
    struct Alike {
        cards: Vec<Card>,
    }
    let (lower, upper) = (db.tenant("red"), db.tenant("RED"));
    lower.insert(card(1, "plan")).await.unwrap();
    upper.insert(card(2, "plan")).await.unwrap();
    let blind = || Collation::builder().locale("en").strength(CollationStrength::Secondary).build();
    let find = || lower.find::<Card>().collation(blind()).filter(|c| c.title().eq("PLAN"));
    assert_eq!(ids(find().await.unwrap()), [1]);
    let alike = find().aggregate().project::<Alike>(|c, a| vec![a.cards().lookup(c.title(), |other| other.title())]);
    assert_eq!(ids(alike.one().await.unwrap().unwrap().cards), [1]);

    let update = || lower.update_many::<Card>().collation(blind()).filter(|c| c.title().eq("PLAN"));
    update().set(|c| c.labels().add_to_set("A")).await.unwrap();
    update().set(|c| c.labels().pull("a")).await.unwrap();
    let labels: Vec<_> = stored::<Card>(&db).await.into_iter().map(|card| card["labels"].clone()).collect();
    assert_eq!(labels, [bson!(["A"]), bson!(["a"])]);
    assert_eq!(lower.delete_many::<Card>().collation(blind()).all().purge().await.unwrap(), 1);
}

#[odm_core::test(schema = schema![Card])]
async fn a_handle_on_another_database_shares_nothing(db: Odm) {
    let scratch = Scratch::new("other").await.unwrap();
    let (here, there) = (db.tenant("red"), db.tenant("red").with_database(scratch.database().name()));
    here.insert(card(1, "here")).await.unwrap();
    there.insert(card(1, "there")).await.unwrap();
    let (one, other) = tokio::join!(here.get::<Card>(1).required(), there.get::<Card>(1).required());
    let plain = scratch.database().collection::<Document>("cards").count_documents(doc! { "title": "there" }).await;
    scratch.drop_database().await.unwrap();
    assert_eq!((&*one.unwrap().title, &*other.unwrap().title, plain.unwrap()), ("here", "there", 1));
}

#[odm_core::test]
async fn paths_filters_and_decoding_work_with_the_driver(database: Database) {
    let db = Odm::new(database, schema![Card]).await.unwrap();
    let now = DateTime::now();
    let old = doc! { "_id": 1, "team": "red", "heading": "a", "labels": ["x"], "created_at": now, "updated_at": now };
    db.collection::<Card>().insert_one(old).await.unwrap();
    assert_eq!(Card::fields().labels().at(0).stored_path(), "labels.0");
    let filter = Card::fields().labels().contains("x").to_document().unwrap();
    let raw = db.collection::<Card>().clone_with_type::<RawDocumentBuf>().find_one(filter).await.unwrap().unwrap();
    assert_eq!(odm_core::schema::decode::<Card>(raw.as_bytes()).unwrap().title, "a");
}

#[odm_core::test(schema = schema![Counter])]
async fn options_reach_the_command(db: Odm) {
    let (mut options, sent) = (
        ClientOptions::parse(odm_core::local::uri().await.unwrap()).await.unwrap(),
        Arc::new(Mutex::new(Document::new())),
    );
    let last = sent.clone();
    options.command_event_handler = Some(EventHandler::callback(move |event| {
        if let CommandEvent::Started(started) = event {
            *last.lock().unwrap() = started.command;
        }
    }));
    let database = Client::with_options(options).unwrap().database(db.database().name());
    let db = Odm::new(database, schema![Counter]).await.unwrap();
    let has = |expected: &Document| {
        let command = sent.lock().unwrap().clone();
        assert!(
            expected
                .iter()
                .all(|(key, value)| command.get(key).is_some_and(|sent| sent.to_string() == value.to_string())),
            "{command}"
        );
    };

    let (concern, written) = (WriteConcern::majority, doc! { "comment": "why", "writeConcern": { "w": "majority" } });
    db.insert(Counter { id: 1, value: 0 }).comment("why").write_concern(concern()).await.unwrap();
    has(&written);
    db.update::<Counter>(1).set(|c| c.value().inc(1)).comment("why").write_concern(concern()).await.unwrap();
    has(&written);
    db.update_many::<Counter>().all().set(|c| c.value().inc(1)).comment("why").write_concern(concern()).await.unwrap();
    has(&written);
    db.replace(Counter { id: 1, value: 9 }).comment("why").write_concern(concern()).await.unwrap();
    has(&written);
    db.delete::<Counter>(1).comment("why").write_concern(concern()).await.unwrap();
    has(&written);

    let nearest = ReadPreference::Nearest { options: None };
    let find = db.find::<Counter>().comment("why").timeout(Duration::from_secs(30));
    let find = find.read_concern(ReadConcern::majority()).read_preference(nearest);
    let read = doc! { "comment": "why", "maxTimeMS": 30_000, "readConcern": { "level": "majority" } };
    find.clone().await.unwrap();
    has(&read);
    has(&doc! { "$readPreference": { "mode": "nearest" } });
    find.clone().count().await.unwrap();
    has(&read);
    find.aggregate().await.unwrap();
    has(&read);
}

#[odm_core::test(schema = schema![Counter])]
async fn a_read_gives_up_at_its_timeout(db: Odm) {
    db.insert(Counter { id: 1, value: 0 }).await.unwrap();
    let slow = Filter::raw(doc! { "$where": "sleep(5000) || true" });
    let find = db.find::<Counter>().filter(|_| slow).timeout(Duration::from_millis(50));
    assert_matches!(find.await, Err(Error::Timeout));
}

/// Writes down the fields of the library's spans, and of every event.
#[derive(Clone, Default)]
struct Recorder(Arc<Mutex<String>>);

impl tracing::field::Visit for Recorder {
    fn record_debug(&mut self, field: &tracing::field::Field, value: &dyn std::fmt::Debug) {
        write!(self.0.lock().unwrap(), "{field}={value:?} ").unwrap();
    }
}

impl tracing::Subscriber for Recorder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("odm_core")
    }
    fn new_span(&self, span: &span::Attributes<'_>) -> span::Id {
        span.record(&mut self.clone());
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, values: &span::Record<'_>) {
        values.record(&mut self.clone());
    }
    fn event(&self, event: &tracing::Event<'_>) {
        event.record(&mut self.clone());
    }
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[odm_core::test(schema = schema![Card])]
async fn each_operation_has_one_span_and_no_values(db: Odm) {
    let (db, recorder) = (db.tenant("secret team"), Recorder::default());
    // A call site that another thread reaches first is cached as having no subscriber, until the next one is made.
    // None is cached before there is a subscriber at all.
    let _first = Dispatch::new(Recorder::default());
    db.find::<Card>().await.unwrap();
    let dispatch = Dispatch::new(recorder.clone());
    let calls = async {
        db.insert(card(1, "secret")).await.unwrap();
        db.find::<Card>().filter(|c| c.title().eq("secret")).await.unwrap();
        db.update::<Card>(1).set(|c| c.title().set("more secret")).await.unwrap();
    };
    calls.with_subscriber(dispatch).await;
    let span = |operation| format!("operation={operation:?} model=\"Card\" database={:?} ", db.database().name());
    assert_eq!(*recorder.0.lock().unwrap(), ["insert", "find", "update"].map(span).concat());
}

#[odm_core::test]
async fn a_default_that_differs_each_time_is_no_edit(database: Database) {
    #[derive(Debug, Model)]
    #[odm(collection = "accounts")]
    struct Account {
        id: i32,
        name: String,
        #[odm(default = "fresh")]
        tokens: Vec<ObjectId>,
    }
    fn fresh() -> Vec<ObjectId> {
        vec![ObjectId::new()]
    }
    let (db, tokens) = (Odm::new(database, schema![Account]).await.unwrap(), fresh());
    db.insert(Account { id: 1, name: "a".into(), tokens: tokens.clone() }).await.unwrap();
    let mut account = db.edit::<Account>(1).await.unwrap();
    account.name = "b".into();
    account.save().await.unwrap();
    assert_eq!(stored::<Account>(&db).await, [doc! { "_id": 1, "name": "b", "tokens": tokens }]);
}
