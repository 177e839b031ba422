//! Reading records without calling them.

use std::{num::NonZeroUsize, vec};

use super::{Snapshot, Unresolved};
use crate::{
    Error, Guard, RecordId,
    store::{Cursor, Stored},
};

const PAGE: NonZeroUsize = NonZeroUsize::new(256).unwrap();

impl Guard {
    /// The record with this id, if there is one.
    pub async fn inspect(&self, id: &RecordId) -> Result<Option<Snapshot>, Error> {
        self.store().get(id).await?.map(|stored| Snapshot::decode(*id, stored)).transpose()
    }

    /// Lists the records whose outcome is not recorded, running ones too.
    pub fn unresolved(&self) -> Listing<'_> {
        Listing { guard: self, page: Vec::new().into_iter(), after: None, is_last_page: false }
    }

    /// Frees the space of up to `limit` expired records, and returns how many. No answer depends
    /// on it: an expired record is absent either way.
    pub async fn purge(&self, limit: NonZeroUsize) -> Result<usize, Error> {
        Ok(self.store().purge(limit).await?)
    }
}

/// The unresolved records of a namespace, read a page at a time and in no order. A record may
/// come up twice.
#[derive(Debug)]
#[must_use = "a listing reads nothing until `next` is called"]
pub struct Listing<'a> {
    guard: &'a Guard,
    page: vec::IntoIter<(RecordId, Stored)>,
    after: Option<Cursor>,
    is_last_page: bool,
}

impl Listing<'_> {
    /// The next record. The listing goes on after an unreadable one, and ends after a store error.
    pub async fn next(&mut self) -> Option<Result<Unresolved, Error>> {
        loop {
            for (id, stored) in self.page.by_ref() {
                match Snapshot::decode(id, stored) {
                    Ok(Snapshot::Unresolved(record)) => return Some(Ok(record)),
                    Ok(_) => {}
                    Err(error) => return Some(Err(error)),
                }
            }
            if self.is_last_page {
                return None;
            }
            let page = self.guard.store().unresolved(self.after.as_ref(), PAGE).await;
            self.is_last_page = !page.as_ref().is_ok_and(|page| page.next.is_some());
            match page {
                Ok(page) => (self.page, self.after) = (page.records.into_iter(), page.next),
                Err(error) => return Some(Err(error.into())),
            }
        }
    }
}
