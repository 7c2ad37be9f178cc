use super::Find;
use crate::{
    Model, Result,
    query::{Path, paging::Keyset, sort::SortKey},
    store::read::Query,
};

/// One page of a keyset listing.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Page<V> {
    /// The rows, in the order of the sort.
    pub items: Vec<V>,
    /// The token of the following page, unless this is the last.
    pub next: Option<String>,
    /// The token of the preceding page, unless this is the first.
    pub previous: Option<String>,
}

/// One numbered page.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct OffsetPage<V> {
    /// The rows, in the order of the sort.
    pub items: Vec<V>,
    /// How many rows all pages have together.
    pub total: u64,
    /// How many pages there are.
    pub pages: u64,
}

fn check_size(query: &Query, size: u64) -> Result<()> {
    match size == 0 || query.skip > 0 || query.limit.is_some() {
        true => Err(crate::Error::Usage(
            "a page has a size of at least 1, which takes the place of `skip` and `limit`".into(),
        )),
        false => Ok(()),
    }
}

impl<M: Model, V: Send + 'static> Find<M, V> {
    /// Up to `size` rows: the first ones, or those that `token` of an earlier page leads to.
    ///
    /// The id breaks ties, so following the tokens visits every row once, however deep the listing goes.
    pub async fn page(self, size: u64, token: Option<&str>) -> Result<Page<V>> {
        let (target, mut query) = self.scoped()?;
        check_size(&query, size)?;
        let keyset = Keyset::new(target.model, &query.sort)?;
        let place = token.map(|token| keyset.place(token)).transpose()?;
        let backwards = place.as_ref().is_some_and(|place| place.backwards);
        (query.sort, query.limit) = (keyset.sort(backwards), Some(size.saturating_add(1)));
        if let Some(place) = &place {
            query.filter = query.filter.and(keyset.beyond(place));
        }
        if let Some(projection) = &mut query.projection {
            projection.extend(keyset.paths().flat_map(Path::top_keys).map(|key| (key, None)));
        }
        let mut rows = self.call.read("page", async { target.open(&query).await?.all().await }).await?;
        let has_more = rows.len() as u64 > size;
        rows.truncate(size as usize);
        if backwards {
            rows.reverse();
        }
        let (has_previous, has_next) = if backwards { (has_more, true) } else { (place.is_some(), has_more) };
        let token = |row: Option<&Vec<u8>>, wanted, backwards| {
            row.filter(|_| wanted).map(|row| keyset.token(target.model, row, backwards)).transpose()
        };
        let mut page = Page {
            items: Vec::new(),
            next: token(rows.last(), has_next, false)?,
            previous: token(rows.first(), has_previous, true)?,
        };
        for row in &rows {
            page.items.push(self.output.read(target, row).await?);
        }
        Ok(page)
    }
    /// The page with this `index`, counted from 0, of `size` rows each. The server walks past all earlier rows.
    pub async fn offset_page(self, index: u64, size: u64) -> Result<OffsetPage<V>> {
        let (target, mut query) = self.scoped()?;
        check_size(&query, size)?;
        let page = async {
            let total = target.count_query(&query).await?;
            // Without a tie-breaker the server may order equal rows differently for each page.
            let descending = matches!(query.sort.last(), Some(SortKey::Field { descending: true, .. }));
            query.sort.push(SortKey::Field { path: target.model.id.clone(), descending });
            (query.skip, query.limit) = (index.saturating_mul(size).min(total), Some(size.min(total)));
            Ok(OffsetPage { items: self.output.collect(target, &query).await?, total, pages: total.div_ceil(size) })
        };
        self.call.read("offset_page", page).await
    }
}
