//! The parts of a multipart body, whatever its boundary.

use std::future::ready;

use bytes::Bytes;
use futures_util::{FutureExt, stream::once};
use http::header::CONTENT_DISPOSITION;
use idem_core::fingerprint::FingerprintBuilder;
use multer::{Field, Multipart};

/// Each part's name and digest, or `None` if the body is not well formed.
pub(super) fn parts(body: &Bytes, boundary: &str) -> Option<Vec<(String, [u8; 32])>> {
    let mut multipart = Multipart::new(once(ready(Ok::<_, !>(body.clone()))), boundary);
    let read = async {
        let mut parts = Vec::new();
        while let Some(field) = multipart.next_field().await.ok()? {
            parts.push((field.name().unwrap_or_default().to_owned(), digest(field).await?));
        }
        Some(parts)
    };
    // The whole body is at hand, so nothing waits.
    read.now_or_never()?
}

async fn digest(field: Field<'_>) -> Option<[u8; 32]> {
    let mut builder = FingerprintBuilder::new();
    builder.fields(field.headers().iter().map(|(name, value)| {
        let value = value.as_bytes();
        // A plain field's disposition only spells its name, with or without quotes.
        let is_only_name = name == CONTENT_DISPOSITION
            && field.name().is_some()
            && value.split(|byte| *byte == b';').count() == 2;
        (name.as_str(), if is_only_name { &[] } else { value })
    }));
    builder.bytes(&field.bytes().await.ok()?);
    Some(*builder.finish().digest())
}
