//! Writes the collections' validators and indexes beside this file, so a review sees what a model change does to them.

use std::process::ExitCode;

fn main() -> ExitCode {
    // Cargo also runs this again whenever the models change, since they are a build dependency.
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed=validators");
    match shop_models::schema().export("validators") {
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
