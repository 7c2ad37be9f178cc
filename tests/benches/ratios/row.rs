//! The rows, their targets and the line each one prints.

use crate::{Result, codec, concurrent, measure::Cases, point, reads, server::with_server, shapes, writes};

#[derive(Clone, Copy)]
pub struct Row {
    pub id: &'static str,
    target: f64,
    work: Work,
}

#[derive(Clone, Copy)]
enum Work {
    Decode,
    Encode,
    DecodeShapes,
    InsertMany,
    Scan,
    Page,
    Point,
    ConcurrentGet,
}

impl Row {
    pub const ALL: [Self; 8] = [
        Self { id: "decode", target: 3.5, work: Work::Decode },
        Self { id: "encode", target: 7.0, work: Work::Encode },
        Self { id: "decode_shapes", target: 2.5, work: Work::DecodeShapes },
        Self { id: "scan", target: 2.5, work: Work::Scan },
        Self { id: "page", target: 1.6, work: Work::Page },
        Self { id: "insert_many", target: 2.5, work: Work::InsertMany },
        Self { id: "point", target: 0.97, work: Work::Point },
        Self { id: "get_64", target: 3.5, work: Work::ConcurrentGet },
    ];

    pub fn named(id: &str) -> Result<Self> {
        let unknown = || format!("no row is called `{id}`; the rows are {}", Self::ALL.map(|row| row.id).join(", "));
        Self::ALL.into_iter().find(|row| row.id == id).ok_or_else(|| unknown().into())
    }

    /// Measures the row. Its ratio is that of its worst case.
    pub async fn report(self) -> Result<String> {
        let cases = self.measure().await?;
        let worst = cases.iter().map(|(_, ratio)| *ratio).fold(f64::INFINITY, f64::min);
        let details: Vec<_> = cases.iter().map(|(name, ratio)| format!("{name} {ratio:.2}")).collect();
        Ok(format!("{} {worst:.2} target {} ({})", self.id, self.target, details.join(", ")))
    }

    async fn measure(self) -> Result<Cases> {
        match self.work {
            Work::Decode => codec::decode().await,
            Work::Encode => codec::encode().await,
            Work::DecodeShapes => shapes::decode().await,
            Work::InsertMany => with_server(writes::insert_many).await,
            Work::Scan => with_server(reads::scan).await,
            Work::Page => with_server(reads::page).await,
            Work::Point => with_server(point::point).await,
            Work::ConcurrentGet => with_server(concurrent::get_64).await,
        }
    }
}
