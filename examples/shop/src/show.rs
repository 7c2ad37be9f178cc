//! How the tour prints.

use std::fmt::Display;

use odm_core::{
    Model, Odm,
    bson::{Bson, Document},
};

use crate::Result;

const WIDTH: usize = 100;
const INDENT: &str = "          ";
const SHOWN_ELEMENTS: usize = 2;

pub fn heading(attribute: &str, meaning: &str) {
    println!("\n{attribute}: {meaning}");
}

pub fn call(code: &str) {
    println!("  call    {code}");
}

pub fn effect(text: impl Display) {
    println!("  effect  {text}");
}

/// Prints a document as the plain driver reads it, so nothing of the library is in between.
pub async fn stored<M: Model>(db: &Odm, filter: Document) -> Result {
    let found = db.collection::<M>().find_one(filter).await?;
    let document = found.ok_or("a document of the tour is missing")?;
    let mut line = "  stored  {".to_owned();
    for (at, field) in fields(&document).iter().enumerate() {
        if at > 0 {
            line.push(',');
            if line.len() + field.len() > WIDTH {
                println!("{line}");
                line = format!("{INDENT} ");
            }
        }
        line.push(' ');
        line.push_str(field);
    }
    println!("{line} }}");
    Ok(())
}

fn fields(document: &Document) -> Vec<String> {
    document.iter().map(|(key, value)| format!("{key}: {}", compact(value))).collect()
}

fn compact(value: &Bson) -> String {
    match value {
        Bson::Document(document) if document.is_empty() => "{}".to_owned(),
        Bson::Document(document) => format!("{{ {} }}", fields(document).join(", ")),
        Bson::Array(elements) => {
            let mut shown: Vec<String> = elements.iter().take(SHOWN_ELEMENTS).map(compact).collect();
            if elements.len() > SHOWN_ELEMENTS {
                shown.push(format!("..{} more", elements.len() - SHOWN_ELEMENTS));
            }
            format!("[{}]", shown.join(", "))
        }
        // Ids made in one run differ only in their last digits.
        Bson::ObjectId(id) => format!("..{}", &id.to_hex()[18..]),
        Bson::DateTime(at) => at.try_to_rfc3339_string().unwrap_or_else(|_| at.to_string()),
        other => other.to_string(),
    }
}
