//! What needs no database: `export`, `check --dir` and `map`.

use std::{fs, io::ErrorKind, path::Path};

use serde_json::json;

use super::{
    output::{Exit, Format, Outcome, diff},
    parse::name,
};
use crate::{Schema, admin::counted, schema::ExportError};

#[derive(Debug, clap::Args)]
pub struct Export {
    /// Where to write `<collection>.json` for each validator, and `_indexes.json`
    #[arg(long, default_value = "validators", value_parser = name)]
    dir: String,
    #[command(flatten)]
    format: Format,
}

impl Export {
    pub(super) fn run(self, schema: &Schema) -> Outcome {
        let written: Vec<_> = schema.export(&self.dir)?.iter().map(|file| file.display().to_string()).collect();
        let mut lines: Vec<_> = written.iter().map(|file| format!("wrote {file}")).collect();
        lines.extend(lines.is_empty().then(|| "the files match the models".to_owned()));
        Ok(self.format.output(Exit::Clean, lines, json!({ "written": written })))
    }
}

pub(super) fn check(schema: &Schema, directory: &Path, format: &Format) -> Outcome {
    fs::read_dir(directory).map_err(|error| ExportError::Io(directory.into(), error))?;
    let (mut lines, mut drift) = (Vec::new(), Vec::new());
    for (file, wanted) in schema.stale_exports(directory)? {
        let stored = match fs::read_to_string(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            read => Some(read.map_err(|error| ExportError::Io(file.clone(), error))?),
        };
        let name = file.display().to_string();
        let diff = stored.map(|stored| diff((&name, &stored), ("models", &wanted)));
        lines.push(diff.clone().unwrap_or_else(|| format!("{name} is missing")));
        drift.push(json!({ "file": name, "missing": diff.is_none(), "diff": diff }));
    }
    lines.push(match drift.len() as u64 {
        0 => "the files match the models".to_owned(),
        count => format!("{} out of date; run `export`", counted(count, "file")),
    });
    Ok(format.output(Exit::found_if(!drift.is_empty()), lines, json!({ "drift": drift })))
}

#[derive(Debug, clap::Args)]
pub struct Map {
    #[command(flatten)]
    format: Format,
}

impl Map {
    pub(super) fn run(self, schema: &Schema) -> Outcome {
        let map = schema.map()?;
        Ok(self.format.output(Exit::Clean, [&map], serde_json::to_value(&map)?))
    }
}
