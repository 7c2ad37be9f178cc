//! `decode` and `encode`: between bytes and structs, with no server.

use std::{convert::Infallible, hint::black_box};

#[cfg(feature = "bson-3")]
use mongodb::bson::{deserialize_from_slice as from_slice, serialize_to_vec as to_vec};
#[cfg(not(feature = "bson-3"))]
use mongodb::bson::{from_slice, to_vec};
use odm_core::{codec::to_bytes, schema};

use crate::{
    Result,
    data::{Sample, samples},
    measure::{Cases, Rounds, ensure, ratio},
    models::{Account, Article, Order},
};

const DOCUMENTS: usize = 200;
const ROUNDS: Rounds = Rounds { warm_up: 6, timed: 60 };

pub async fn decode() -> Result<Cases> {
    Ok(vec![
        ("flat", decode_shape::<Account>().await?),
        ("order", decode_shape::<Order>().await?),
        ("large", decode_shape::<Article>().await?),
    ])
}

pub async fn encode() -> Result<Cases> {
    Ok(vec![
        ("flat", encode_shape::<Account>().await?),
        ("order", encode_shape::<Order>().await?),
        ("large", encode_shape::<Article>().await?),
    ])
}

pub async fn decode_shape<M: Sample>() -> Result<f64> {
    let mut documents = Vec::new();
    for value in samples::<M>(DOCUMENTS) {
        let bytes = to_vec(&value)?;
        ensure(from_slice::<M>(&bytes)? == value, "serde decoded another value")?;
        ensure(schema::decode::<M>(&bytes)? == value, "the ODM decoded another value")?;
        documents.push(bytes);
    }
    ratio(
        ROUNDS,
        async |_| convert_all(&documents, |bytes| from_slice::<M>(bytes)),
        async |_| convert_all(&documents, |bytes| schema::decode::<M>(bytes)),
    )
    .await
}

/// The ratio of a side that reads no bytes: `prepare` gives, outside the timing, what makes each value anew.
pub async fn decode_floor<M: Sample, Make: Fn() -> M>(prepare: impl Fn(M) -> Make) -> Result<f64> {
    let values = samples::<M>(DOCUMENTS);
    let documents = values.iter().map(to_vec).collect::<std::result::Result<Vec<_>, _>>()?;
    let makers: Vec<_> = values.into_iter().map(prepare).collect();
    ratio(
        ROUNDS,
        async |_| convert_all(&documents, |bytes| from_slice::<M>(bytes)),
        async |_| convert_all(&makers, |make| Ok::<_, Infallible>(make())),
    )
    .await
}

async fn encode_shape<M: Sample>() -> Result<f64> {
    let values = samples::<M>(DOCUMENTS);
    for value in &values {
        ensure(to_bytes(value)? == to_vec(value)?, "the two sides encoded different bytes")?;
    }
    ratio(ROUNDS, async |_| convert_all(&values, to_vec::<M>), async |_| convert_all(&values, to_bytes::<M>)).await
}

fn convert_all<I, O, E>(inputs: &[I], convert: impl Fn(&I) -> std::result::Result<O, E>) -> Result<()>
where
    E: std::error::Error + Send + Sync + 'static,
{
    for input in inputs {
        black_box(convert(black_box(input))?);
    }
    Ok(())
}
