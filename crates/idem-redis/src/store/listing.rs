//! Paging through unresolved records, by a scan of each primary in turn.

use std::num::NonZeroUsize;

use futures_util::future::join_all;
use idem_core::store::{Cursor, Page, StoreErrorKind};

use super::{RedisStore, value};
use crate::{fault::Fault, programs::ScanPosition};

/// Few keys are unresolved, so a small page still looks at many. A step blocks the server, so a
/// large page looks at no more than a millisecond's worth.
const KEYS_PER_STEP: (usize, usize) = (256, 1024);

/// A place in the listing.
#[derive(Default)]
struct Bookmark {
    /// Which primary had which slots. After a change, records may have moved behind the bookmark.
    layout: u64,
    server: usize,
    position: ScanPosition,
}

impl RedisStore {
    pub(super) async fn page(
        &self,
        after: Option<&Cursor>,
        limit: NonZeroUsize,
    ) -> Result<Page, Fault> {
        let (layout, servers) = self.redis.transport.primaries().await?;
        let from = after.map(Bookmark::decode).transpose()?.filter(|from| from.layout == layout);
        let from = from.unwrap_or_default();
        let server = servers.get(from.server).ok_or_else(foreign_cursor)?;

        let programs = self.redis.programs();
        let count = limit.get().clamp(KEYS_PER_STEP.0, KEYS_PER_STEP.1);
        let (position, keys) = programs
            .scan(server, &from.position, &self.keys, count, value::UNRESOLVED_MARK)
            .await?;

        let ids = keys.iter().filter_map(|key| self.keys.id(key));
        let mut records = Vec::new();
        for (id, read) in join_all(ids.map(async |id| (id, self.read(&id).await))).await {
            match read {
                Ok(Some(stored)) if stored.age.is_some() => records.push((id, stored)),
                Ok(_) => {}
                // One stray key must not hide the records after it. A call for it gets the error.
                Err(fault) if fault.kind == StoreErrorKind::Corrupt => {
                    tracing::warn!(%id, error = fault.cause(), "a listing skipped a Redis key");
                }
                Err(fault) => return Err(fault),
            }
        }

        let server = from.server + usize::from(position.cursor == 0);
        let next = (server < servers.len()).then(|| Bookmark { layout, server, position }.encode());
        Ok(Page { records, next })
    }
}

impl Bookmark {
    fn encode(&self) -> Cursor {
        let Self { layout, server, position: ScanPosition { run_id, cursor } } = self;
        Cursor(format!("{layout} {server} {cursor} {run_id}").into_bytes())
    }

    fn decode(cursor: &Cursor) -> Result<Self, Fault> {
        let parse = || {
            let mut words = str::from_utf8(&cursor.0).ok()?.split(' ');
            let (layout, server) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
            let (cursor, run_id) = (words.next()?.parse().ok()?, words.next()?.to_owned());
            Some(Self { layout, server, position: ScanPosition { run_id, cursor } })
        };
        parse().ok_or_else(foreign_cursor)
    }
}

fn foreign_cursor() -> Fault {
    Fault::misconfigured("the cursor is not from this store")
}
