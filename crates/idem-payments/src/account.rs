//! Stands in for authentication: any bearer name is an account.

use std::future::ready;

use axum::{
    extract::FromRequestParts,
    http::{
        StatusCode,
        header::{AUTHORIZATION, WWW_AUTHENTICATE},
        request::Parts,
    },
    response::{IntoResponse, Response},
};

pub(crate) struct Account(pub(crate) String);

impl<S: Sync> FromRequestParts<S> for Account {
    type Rejection = Response;

    fn from_request_parts(
        parts: &mut Parts,
        _: &S,
    ) -> impl Future<Output = Result<Self, Response>> {
        ready(bearer(parts).map(|name| Self(name.to_owned())).ok_or_else(|| {
            let hint = "Send `Authorization: Bearer NAME`. Any name is an account.\n";
            (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], hint).into_response()
        }))
    }
}

fn bearer(parts: &Parts) -> Option<&str> {
    let value = str::from_utf8(parts.headers.get(AUTHORIZATION)?.as_bytes()).ok()?;
    let (scheme, name) = value.trim().split_once([' ', '\t'])?;
    scheme.eq_ignore_ascii_case("bearer").then(|| name.trim_start())
}
