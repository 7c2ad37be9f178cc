//! The rows, their targets and the line each one prints.

use crate::{
    Result, buckets, codec, concurrent, costs, large, point, reads, relations, server::with_server, shapes, versions,
    writes,
};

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
    ConcurrentInsert,
    Populate,
    ExtendedRef,
    HotParent,
    BucketRead,
    BucketWrite,
    OldScan,
    Migrate,
    WriteCost,
    PopularProduct,
    Trees,
    Outlier,
    LargeMigration,
}

impl Row {
    pub const ALL: &[Self] = &[
        Self { id: "decode", target: 3.5, work: Work::Decode },
        Self { id: "encode", target: 7.0, work: Work::Encode },
        Self { id: "decode_shapes", target: 2.5, work: Work::DecodeShapes },
        Self { id: "scan", target: 2.5, work: Work::Scan },
        Self { id: "page", target: 1.6, work: Work::Page },
        Self { id: "insert_many", target: 2.5, work: Work::InsertMany },
        Self { id: "point", target: 0.97, work: Work::Point },
        Self { id: "get_64", target: 3.5, work: Work::ConcurrentGet },
        Self { id: "insert_64", target: 6.0, work: Work::ConcurrentInsert },
        Self { id: "populate", target: 1.3, work: Work::Populate },
        Self { id: "extended_ref", target: 2.8, work: Work::ExtendedRef },
        Self { id: "hot_parent", target: 4.5, work: Work::HotParent },
        Self { id: "bucket_read", target: 9.0, work: Work::BucketRead },
        Self { id: "bucket_write", target: 3.0, work: Work::BucketWrite },
        Self { id: "old_scan", target: 2.0, work: Work::OldScan },
        Self { id: "migrate", target: 35.0, work: Work::Migrate },
        // These print a table of their own, and have no target.
        Self { id: "write_cost", target: f64::NAN, work: Work::WriteCost },
        Self { id: "popular_product", target: f64::NAN, work: Work::PopularProduct },
        Self { id: "trees", target: f64::NAN, work: Work::Trees },
        Self { id: "outlier", target: f64::NAN, work: Work::Outlier },
        Self { id: "large_migration", target: f64::NAN, work: Work::LargeMigration },
    ];

    pub fn named(id: &str) -> Result<Self> {
        let ids: Vec<_> = Self::ALL.iter().map(|row| row.id).collect();
        let unknown = || format!("no row is called `{id}`; the rows are {}", ids.join(", "));
        Self::ALL.iter().copied().find(|row| row.id == id).ok_or_else(|| unknown().into())
    }

    /// Measures the row. Its ratio is that of its worst case.
    pub async fn report(self) -> Result<String> {
        let cases = match self.work {
            Work::Decode => codec::decode().await,
            Work::Encode => codec::encode().await,
            Work::DecodeShapes => shapes::decode().await,
            Work::InsertMany => with_server(writes::insert_many).await,
            Work::Scan => with_server(reads::scan).await,
            Work::Page => with_server(reads::page).await,
            Work::Point => with_server(point::point).await,
            Work::ConcurrentGet => with_server(concurrent::get_64).await,
            Work::ConcurrentInsert => with_server(relations::insert_64).await,
            Work::Populate => with_server(relations::populate).await,
            Work::ExtendedRef => with_server(relations::extended_ref).await,
            Work::HotParent => with_server(relations::hot_parent).await,
            Work::BucketRead => with_server(buckets::read).await,
            Work::BucketWrite => with_server(buckets::write).await,
            Work::OldScan => with_server(versions::old_scan).await,
            Work::Migrate => with_server(versions::migrate).await,
            Work::Trees => return with_server(large::trees).await,
            Work::Outlier => return with_server(large::outlier).await,
            Work::LargeMigration => return with_server(versions::large_migration).await,
            Work::WriteCost => return with_server(costs::write_cost).await,
            Work::PopularProduct => return with_server(costs::popular_product).await,
        }?;
        let worst = cases.iter().map(|(_, ratio)| *ratio).fold(f64::INFINITY, f64::min);
        let details: Vec<_> = cases.iter().map(|(name, ratio)| format!("{name} {ratio:.2}")).collect();
        Ok(format!("{} {worst:.2} target {} ({})", self.id, self.target, details.join(", ")))
    }
}
