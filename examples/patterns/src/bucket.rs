use std::time::Duration;

use odm_core::prelude::*;

#[derive(Debug, Model)]
#[odm(collection = "readings")]
#[bucket(key = sensor, time = at, window = "1h", max = 200)]
struct Reading {
    sensor: String,
    at: DateTime,
    #[bucket(min, max, sum)]
    celsius: f64,
}

pub fn schema() -> Schema {
    schema![Reading]
}

pub async fn run(db: Odm) -> odm_core::Result<()> {
    let writer = db.writer::<Reading>(1_000, Duration::from_millis(100))?;
    for minute in 0..120 {
        let at = DateTime::from_millis(minute * 60_000);
        writer.send(Reading { sensor: "roof".to_owned(), at, celsius: minute as f64 / 10.0 }).await?;
    }
    writer.flush().await?;

    let roof = db.find::<Reading>().filter(|r| r.sensor().eq("roof"));
    println!("{:?}", roof.clone().sort(|r| r.at().desc()).limit(2).await?);
    println!("{:?}", roof.roll_up(|r| r.celsius(), Duration::from_secs(3_600)).await?);
    Ok(())
}
