//! The libraries under test, each behind an adapter that makes one call for each [`Call`].

mod driver;
mod khan;
mod mongoose;
mod odm;
mod oximod;

use std::time::Instant;

use ::oximod::OxiClient;
use mongodb::{
    Database,
    bson::{self, Bson, oid::ObjectId},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Result, tasks::Call};

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Odm,
    Driver,
    Oximod,
    Khan,
    Mongoose,
    Lean,
}

impl Side {
    pub const ALL: [Self; 6] = [Self::Odm, Self::Driver, Self::Oximod, Self::Khan, Self::Mongoose, Self::Lean];

    pub fn name(self) -> &'static str {
        match self {
            Self::Odm => "odm-core",
            Self::Driver => "Driver",
            Self::Oximod => "oximod",
            Self::Khan => "khan",
            Self::Mongoose => "Mongoose",
            Self::Lean => "Mongoose `lean`",
        }
    }
}

pub struct Sides {
    odm: &'static odm::Handles,
    driver: &'static driver::Collections,
    database: &'static Database,
    mongoose: mongoose::Process,
}

impl Sides {
    /// The Rust sides share one client, and so the same connections and the same threads in the server.
    pub async fn connect(uri: &str) -> Result<(Self, Database)> {
        OxiClient::init_global(uri.to_owned()).await?;
        let database = OxiClient::global()?.database("peers");
        let sides = Self {
            odm: Box::leak(Box::new(odm::Handles::open(&database).await?)),
            driver: Box::leak(Box::new(driver::Collections::new(&database))),
            database: Box::leak(Box::new(database.clone())),
            mongoose: mongoose::Process::start(uri, database.name())?,
        };
        Ok((sides, database))
    }

    pub fn node_versions(&self) -> &str {
        &self.mongoose.versions
    }

    pub async fn run(&mut self, side: Side, turn: &Turn) -> Result<Outcome> {
        match side {
            Side::Odm => odm::run(self.odm, turn).await,
            Side::Driver => driver::run(self.driver, turn).await,
            Side::Oximod => oximod::run(turn).await,
            Side::Khan => khan::run(self.database, turn).await,
            Side::Mongoose | Side::Lean => self.mongoose.run(turn, side == Side::Lean),
        }
    }
}

/// One side's share of a round: a call for each input.
#[derive(Serialize)]
pub struct Turn {
    pub call: Call,
    pub callers: usize,
    pub inputs: Vec<Bson>,
}

#[derive(Deserialize)]
pub struct Outcome {
    pub seconds: f64,
    pub outputs: Vec<Bson>,
}

/// The input of an update: whose text to change, and to what.
type Change = (ObjectId, String);

impl Turn {
    /// Converts the inputs to the side's own types and its outputs back, and times only what lies between.
    async fn time<I, O, E, F>(&self, call: impl Fn(I) -> F + Copy + Send + 'static) -> Result<Outcome>
    where
        I: DeserializeOwned + Send + 'static,
        O: Serialize + Send + 'static,
        E: std::error::Error + Send + Sync + 'static,
        F: Future<Output = std::result::Result<O, E>> + Send,
    {
        let mut shares = Vec::new();
        for share in self.inputs.chunks(self.inputs.len() / self.callers) {
            shares.push(bson::from_bson::<Vec<I>>(share.into())?);
        }
        let caller = move |share: Vec<I>| async move {
            let mut outputs = Vec::with_capacity(share.len());
            for input in share {
                outputs.push(call(input).await?);
            }
            Result::Ok(outputs)
        };

        let start = Instant::now();
        let finished = futures_util::future::try_join_all(shares.into_iter().map(caller).map(tokio::spawn)).await?;
        let seconds = start.elapsed().as_secs_f64();

        let mut outputs = Vec::new();
        for share in finished {
            for output in share? {
                outputs.push(bson::to_bson(&output)?);
            }
        }
        Ok(Outcome { seconds, outputs })
    }
}
