//! The text of the generated file, laid out as rustfmt would. Stored text enters it only as escaped literals.

use std::collections::BTreeSet;

use super::{InferredModel, names::Types};

/// rustfmt breaks up an attribute whose options are longer than this.
const ATTRIBUTE_WIDTH: usize = 70;
/// It also breaks up a list of elements that is longer than this.
const ARRAY_WIDTH: usize = 60;

#[derive(Default)]
pub(super) struct File {
    pub types: Types,
    /// Whether the model being written has documents that were not read.
    pub is_sample: bool,
    imports: BTreeSet<(&'static str, &'static str)>,
    items: Vec<String>,
}

/// A struct or an enum.
#[derive(Default)]
pub(super) struct Item {
    pub comment: Option<String>,
    pub derives: &'static str,
    pub options: Vec<String>,
    /// Whole attributes, after those of `options`.
    pub attributes: Vec<String>,
    /// Such as `struct User`.
    pub head: String,
    pub members: Vec<Member>,
}

/// A field or a variant, or only a comment.
#[derive(Default)]
pub(super) struct Member {
    pub comment: Option<String>,
    pub options: Vec<String>,
    pub code: Option<String>,
}

fn attributes(options: &[String]) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    for option in options {
        match lines.last_mut().filter(|line| line.len() + option.len() + 2 <= ATTRIBUTE_WIDTH) {
            Some(line) => *line = format!("{line}, {option}"),
            None => lines.push(option.clone()),
        }
    }
    lines.iter().map(|line| format!("#[odm({line})]")).collect()
}

impl File {
    /// Imports `name` from `module`, and gives it back.
    pub fn import(&mut self, module: &'static str, name: &'static str) -> String {
        self.imports.insert((module, name));
        name.to_owned()
    }

    /// Adds the item that `make` gives, ahead of the items that it adds itself.
    pub fn define(&mut self, make: impl FnOnce(&mut Self) -> Item) {
        let at = self.items.len();
        let item = make(self);
        let comment = |comment: &Option<String>| comment.as_ref().map(|text| format!("// {text}"));
        let mut lines = Vec::from_iter(comment(&item.comment));
        lines.push(format!("#[derive({})]", item.derives));
        lines.extend(attributes(&item.options).into_iter().chain(item.attributes));
        lines.push(format!("pub {} {{", item.head));
        for member in &item.members {
            let own = comment(&member.comment).into_iter().chain(attributes(&member.options));
            lines
                .extend(own.chain(member.code.iter().map(|code| format!("{code},"))).map(|line| format!("    {line}")));
        }
        self.items.insert(at, lines.join("\n") + "\n}\n");
    }

    pub fn finish(self, models: &[InferredModel]) -> String {
        let from = |module: &str| {
            let names: Vec<_> = self.imports.iter().filter(|(own, _)| *own == module).map(|(_, name)| *name).collect();
            match names.as_slice() {
                [] => String::new(),
                [only] => format!("use {module}::{only};\n"),
                _ => format!("use {module}::{{{}}};\n", names.join(", ")),
            }
        };
        let names: Vec<_> = models.iter().map(|model| model.name.as_str()).collect();
        let list = match names.join(", ") {
            short if short.len() <= ARRAY_WIDTH => format!("schema![{short}]"),
            _ => {
                names.iter().fold("Schema::new()".to_owned(), |code, name| format!("{code}\n        .with::<{name}>()"))
            }
        };
        let own = from("odm_core::bson") + &from("odm_core") + "use odm_core::prelude::*;\n";
        let schema = format!("pub fn schema() -> Schema {{\n    {list}\n}}\n");
        let parts = [from("std::collections"), own].into_iter().chain(self.items).chain([schema]);
        parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
    }
}
