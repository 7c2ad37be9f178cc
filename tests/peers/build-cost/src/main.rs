//! Times `cargo check` on a crate of 100 models, against the same structs with serde's two derives.

use std::{
    env,
    error::Error,
    fs,
    path::Path,
    process::{Command, ExitCode},
    time::Instant,
};

const MODELS: usize = 100;
/// Odd, so that there is a median.
const ROUNDS: usize = 7;
const TARGET: f64 = 1.5;

const FIELDS: &str = "pub id: ObjectId, pub name: String, pub email: String, pub note: Option<String>, \
    pub tags: Vec<String>, pub count: i32, pub total: i64, pub score: f64, pub active: bool, pub at: DateTime";

/// Each crate's name and the attributes of its structs. The last measures what Cargo and rustc take without a derive.
const CRATES: [(&str, &str); 3] = [
    ("with-odm", "#[derive(odm_core::Model)] #[odm(collection = \"models{n}\")]"),
    ("with-serde", "#[derive(serde::Serialize, serde::Deserialize)]"),
    ("bare", ""),
];

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let peers = Path::new(env!("CARGO_MANIFEST_DIR")).parent().ok_or("no workspace")?;
    let root = peers.join("target/build-cost");
    create_workspace(&root, &peers.join("../.."))?;

    let mut seconds = CRATES.map(|_| Vec::new());
    // The first round also checks the dependencies, and is not counted.
    for round in 0..=ROUNDS {
        for index in (0..CRATES.len()).map(|turn| (turn + round) % CRATES.len()) {
            let time = check(&root, CRATES[index])?;
            seconds[index].extend((round > 0).then_some(time));
        }
    }
    let [odm, serde, bare] = seconds.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    });
    let (ratio, net) = (odm / serde, (odm - bare) / (serde - bare));
    println!("| `cargo check`, {MODELS} structs of 10 fields | Median of {ROUNDS} |\n|---|---:|");
    println!("| `Model` | {odm:.2} s |\n| `Serialize, Deserialize` | {serde:.2} s |\n| No derive | {bare:.2} s |");
    println!("| Ratio (target: at most {TARGET}) | {ratio:.2} |\n| Ratio of the derives alone | {net:.2} |");
    Ok(if ratio <= TARGET { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// All crates have the same dependencies, at the versions that the repository locks.
fn create_workspace(root: &Path, repository: &Path) -> std::io::Result<()> {
    let (members, core) = (CRATES.map(|(name, _)| name), repository.join("odm-core"));
    for name in members {
        let manifest = format!(
            "[package]\nname = {name:?}\nedition = \"2024\"\n[dependencies]\nodm-core.path = {core:?}\n\
             serde = {{ version = \"1\", features = [\"derive\"] }}\n"
        );
        fs::create_dir_all(root.join(name).join("src"))?;
        fs::write(root.join(name).join("src/lib.rs"), "")?;
        fs::write(root.join(name).join("Cargo.toml"), manifest)?;
    }
    let manifest = format!("[workspace]\nmembers = {members:?}\nresolver = \"3\"\n[profile.dev]\ndebug = false\n");
    fs::write(root.join("Cargo.toml"), manifest)?;
    fs::copy(repository.join("Cargo.lock"), root.join("Cargo.lock")).map(drop)
}

/// Writes the crate's source afresh, so that it alone is checked again, and gives the seconds that took.
fn check(root: &Path, (name, attributes): (&str, &str)) -> Result<f64, Box<dyn Error>> {
    let mut source = String::from("use odm_core::bson::{DateTime, oid::ObjectId};\n");
    for n in 0..MODELS {
        source += &format!("{}\npub struct Model{n} {{ {FIELDS} }}\n", attributes.replace("{n}", &n.to_string()));
    }
    fs::write(root.join(name).join("src/lib.rs"), source)?;

    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["check", "--quiet", "--package", name]).env("CARGO_INCREMENTAL", "0").current_dir(root);
    let start = Instant::now();
    if !cargo.status()?.success() {
        return Err(format!("`cargo check` failed on {name}").into());
    }
    Ok(start.elapsed().as_secs_f64())
}
