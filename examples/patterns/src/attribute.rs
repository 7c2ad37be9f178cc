use std::collections::BTreeMap;

use odm_core::{attribute::Attribute, prelude::*};

#[derive(Debug, Model)]
#[odm(collection = "lamps")]
struct Lamp {
    id: i32,
    #[attributes]
    #[odm(default)]
    specs: BTreeMap<String, Attribute>,
}

pub fn schema() -> Schema {
    schema![Lamp]
}

pub async fn run(db: Odm) -> odm_core::Result<()> {
    for (id, height) in [(1, 45), (2, 20), (3, 160)] {
        let specs = BTreeMap::from([("height".to_owned(), Attribute::new(height, "cm"))]);
        db.insert(Lamp { id, specs }).await?;
    }
    db.update::<Lamp>(1).set(|l| l.specs().insert("colour", "red")).await?;
    db.update::<Lamp>(3).set(|l| l.specs().remove("height")).await?;

    let tall = db.find::<Lamp>().filter(|l| l.specs().get("height").gte(20));
    println!("{:?}", tall.sort(|l| l.specs().get("height").desc()).await?);
    Ok(())
}
