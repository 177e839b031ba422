//! Reads a URL, and refuses one that sqlx would take for something else.
//!
//! No error quotes the URL, which may hold a password.

use crate::{
    Dialect,
    dialect::Options,
    fault::{Cause, Fault},
};

pub(crate) fn parse<DB: Dialect>(url: &str) -> Result<Options<DB>, Fault> {
    let refuse = |reason| Fault::new(Cause::Misconfigured, reason);
    let (scheme, rest) = url.trim().split_once(':').unwrap_or_default();
    let scheme = scheme.to_ascii_lowercase();
    let is_whole = rest.starts_with("//") || DB::SERVER_OPTIONS.is_none();
    if !DB::URL_SCHEMES.contains(&&*scheme) || !is_whole {
        let reason = format!("a URL of {} starts with {}://", DB::NAME, DB::URL_SCHEMES[0]);
        return Err(refuse(reason));
    }
    if let Some(known) = DB::SERVER_OPTIONS {
        check_server(&rest["//".len()..], known).map_err(refuse)?;
    }
    format!("{scheme}:{rest}").parse().map_err(Fault::of::<DB>)
}

fn check_server(url: &str, known: &str) -> Result<(), String> {
    // Part of a password would become the host, the database or an option, and show in errors.
    let after_host = url.find(['/', '?']).map_or("", |end| &url[end..]);
    if after_host.contains('@') || url.contains('#') {
        return Err("the URL has a '#', or an '@' after its host: percent-encode '/', '?', '#' \
                    and '@' in a password or a value, as %2F, %3F, %23 and %40"
            .into());
    }

    // sqlx passes over an option that it does not know, though that may ask for TLS, and on
    // PostgreSQL it logs the value.
    let query = after_host.split_once('?').map_or("", |(_, query)| query);
    let pairs = query.split('&').filter(|pair| !pair.is_empty());
    // The name of `options[search_path]=app` ends at its bracket, which may be percent-encoded.
    let mut names = pairs.filter_map(|pair| pair.split(['=', '[', '%']).next());
    let Some(name) = names.find(|name| !known.split(' ').any(|known| known == *name)) else {
        return Ok(());
    };
    // After a password, an "option" may be the rest of that password.
    let follows_password = query
        .split_once("password=")
        .is_some_and(|(_, rest)| rest.split('&').skip(1).any(|pair| pair.starts_with(name)));
    let name = if follows_password { "after its password".into() } else { format!("{name:?}") };
    Err(format!("the URL's option {name} is not known: remove it, or use one of: {known}"))
}
