//! A connection that returns to the pool only in a known state.

use std::ops::{Deref, DerefMut};

use sqlx::{Pool, pool::PoolConnection};

use crate::{Dialect, fault::Fault};

/// Closed when dropped, unless it is [released](Self::release).
///
/// After an error or a cancellation a connection may be inside a transaction, hold locks, lead to
/// a demoted primary or never answer again. Closing it ends all four.
pub(crate) struct Checkout<DB: Dialect>(Option<PoolConnection<DB>>);

impl<DB: Dialect> Checkout<DB> {
    pub(crate) async fn new(pool: &Pool<DB>) -> Result<Self, Fault> {
        let connection = pool.acquire().await;
        Ok(Self(Some(connection.map_err(|error| Fault::of::<DB>(error).before_commit())?)))
    }

    pub(crate) fn release(mut self) {
        self.0 = None;
    }
}

impl<DB: Dialect> Deref for Checkout<DB> {
    type Target = DB::Connection;

    fn deref(&self) -> &Self::Target {
        self.0.as_ref().expect("only `release` takes the connection")
    }
}

impl<DB: Dialect> DerefMut for Checkout<DB> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.0.as_mut().expect("only `release` takes the connection")
    }
}

impl<DB: Dialect> Drop for Checkout<DB> {
    fn drop(&mut self) {
        if let Some(connection) = &mut self.0 {
            connection.close_on_drop();
        }
    }
}
