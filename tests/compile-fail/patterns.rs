use odm_core::prelude::*;

#[derive(Model)]
#[odm(collection = "a")]
struct WrongLinks {
    id: Id<WrongLinks>,
    #[tree(parent)]
    parent: Id<WrongLinks>,
    #[tree(ancestor)]
    above: Vec<Id<WrongLinks>>,
    #[tree(children, graph)]
    below: Vec<Id<WrongLinks>>,
}

#[derive(Model)]
#[odm(collection = "b")]
struct NoFlag {
    id: Id<NoFlag>,
    #[outlier(max = 5)]
    fans: Vec<i64>,
}

#[derive(Model)]
#[odm(collection = "c")]
#[queue]
#[bucket(key = sensor, time = at)]
struct QueuedEvent {
    sensor: String,
    at: DateTime,
}

#[derive(Model)]
#[odm(collection = "d")]
#[bucket(native, key = sensor, time = at, id = serial)]
struct NativeWithId {
    sensor: String,
    at: DateTime,
    serial: i64,
}

#[derive(Model)]
#[odm(collection = "e", index(nme, unique))]
struct WrongIndex {
    id: Id<WrongIndex>,
    name: String,
}

#[derive(Model)]
#[odm(collection = "f")]
enum Untagged {
    Only { id: Id<Untagged> },
}

#[derive(Model)]
#[odm(collection = "g")]
#[key(String)]
struct KeyWithoutKind {
    id: Id<KeyWithoutKind>,
}

fn misuse(db: Odm) {
    db.queue::<NoFlag>();
}

fn main() {}
