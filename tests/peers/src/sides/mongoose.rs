//! Mongoose, in a Node process that times its own turns. BSON documents go both ways over its pipes.

use std::{
    io::Write,
    path::Path,
    process::{Child, Command, Stdio},
};

use mongodb::bson::{self, doc};
use serde::de::DeserializeOwned;

use super::{Outcome, Turn};
use crate::Result;

pub struct Process {
    child: Child,
    pub versions: String,
}

impl Process {
    pub fn start(uri: &str, database: &str) -> Result<Self> {
        let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("mongoose");
        if !directory.join("node_modules").exists() {
            let npm = Command::new("npm").args(["ci", "--silent"]).current_dir(&directory).status();
            if !npm.map_err(|error| format!("cannot run `npm`: {error}"))?.success() {
                return Err(format!("`npm ci` failed in {}", directory.display()).into());
            }
        }
        let mut node = Command::new("node");
        node.args(["side.js", uri, database]).current_dir(directory).stdin(Stdio::piped()).stdout(Stdio::piped());
        let child = node.spawn().map_err(|error| format!("cannot run `node`: {error}"))?;
        let mut process = Self { child, versions: String::new() };
        process.versions = process.receive::<bson::Document>()?.get_str("versions")?.to_owned();
        Ok(process)
    }

    pub fn run(&mut self, turn: &Turn, lean: bool) -> Result<Outcome> {
        let request = bson::to_vec(&doc! { "turn": bson::to_bson(turn)?, "lean": lean })?;
        self.child.stdin.as_mut().ok_or("Node has no input")?.write_all(&request)?;
        self.receive()
    }

    fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let output = self.child.stdout.as_mut().ok_or("Node has no output")?;
        Ok(bson::from_reader(output).map_err(|error| format!("no answer from Node: {error}"))?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting closes its input, at which it ends.
        let _ = self.child.wait();
    }
}
