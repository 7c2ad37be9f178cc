//! The rows, their targets and the line each one prints.

use futures_util::future::LocalBoxFuture;

use crate::{
    Result, buckets, codec, concurrent, costs, large, measure::Cases, point, reads, relations, server::with_server,
    shapes, sweep, versions, writes,
};

#[derive(Clone, Copy)]
pub struct Row {
    pub id: &'static str,
    work: Work,
}

#[derive(Clone, Copy)]
enum Work {
    /// A target, and the cases to hold against it.
    Ratio(f64, fn() -> LocalBoxFuture<'static, Result<Cases>>),
    Table(fn() -> LocalBoxFuture<'static, Result<String>>),
}

const fn ratio(id: &'static str, target: f64, cases: fn() -> LocalBoxFuture<'static, Result<Cases>>) -> Row {
    Row { id, work: Work::Ratio(target, cases) }
}

const fn table(id: &'static str, table: fn() -> LocalBoxFuture<'static, Result<String>>) -> Row {
    Row { id, work: Work::Table(table) }
}

impl Row {
    pub const ALL: &[Self] = &[
        ratio("decode", 3.5, || Box::pin(codec::decode())),
        ratio("encode", 7.0, || Box::pin(codec::encode())),
        ratio("decode_shapes", 2.5, || Box::pin(shapes::decode())),
        ratio("scan", 2.5, || Box::pin(with_server(reads::scan))),
        ratio("page", 1.6, || Box::pin(with_server(reads::page))),
        ratio("insert_many", 2.5, || Box::pin(with_server(writes::insert_many))),
        ratio("point", 0.97, || Box::pin(with_server(point::point))),
        ratio("get_64", 3.5, || Box::pin(with_server(concurrent::get_64))),
        ratio("insert_64", 6.0, || Box::pin(with_server(relations::insert_64))),
        ratio("populate", 1.3, || Box::pin(with_server(relations::populate))),
        ratio("extended_ref", 2.8, || Box::pin(with_server(relations::extended_ref))),
        ratio("hot_parent", 4.5, || Box::pin(with_server(relations::hot_parent))),
        ratio("bucket_read", 9.0, || Box::pin(with_server(buckets::read))),
        ratio("bucket_write", 3.0, || Box::pin(with_server(buckets::write))),
        ratio("old_scan", 2.0, || Box::pin(with_server(versions::old_scan))),
        ratio("migrate", 35.0, || Box::pin(with_server(versions::migrate))),
        table("write_cost", || Box::pin(with_server(costs::write_cost))),
        table("popular_product", || Box::pin(with_server(costs::popular_product))),
        table("trees", || Box::pin(with_server(large::trees))),
        table("outlier", || Box::pin(with_server(large::outlier))),
        table("large_migration", || Box::pin(with_server(versions::large_migration))),
        #[cfg(feature = "memory")]
        table("memory", || Box::pin(with_server(crate::memory::memory))),
        table("sweep", || Box::pin(with_server(sweep::sweep))),
        table("sweep_one_thread", || Box::pin(with_server(sweep::one_thread))),
        table("sweep_delayed", || Box::pin(with_server(sweep::delayed))),
    ];

    pub fn named(id: &str) -> Result<Self> {
        let ids: Vec<_> = Self::ALL.iter().map(|row| row.id).collect();
        let unknown = || format!("no row is called `{id}`; the rows are {}", ids.join(", "));
        Self::ALL.iter().copied().find(|row| row.id == id).ok_or_else(|| unknown().into())
    }

    pub fn has_target(&self) -> bool {
        matches!(self.work, Work::Ratio(..))
    }

    /// Measures the row. Its ratio is that of its worst case.
    pub async fn report(self) -> Result<String> {
        let (target, cases) = match self.work {
            Work::Ratio(target, cases) => (target, cases().await?),
            Work::Table(table) => return table().await,
        };
        let worst = cases
            .iter()
            .filter(|(name, _)| !name.ends_with("floor"))
            .map(|(_, ratio)| *ratio)
            .fold(f64::INFINITY, f64::min);
        let details: Vec<_> = cases.iter().map(|(name, ratio)| format!("{name} {ratio:.2}")).collect();
        Ok(format!("{} {worst:.2} target {target} ({})", self.id, details.join(", ")))
    }
}
