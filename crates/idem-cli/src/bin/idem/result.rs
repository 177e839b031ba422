//! The result that an operator gives for retries to replay.

use std::{fs, path::PathBuf};

use clap::ArgGroup;
use http::{HeaderName, HeaderValue, StatusCode, header::CONTENT_TYPE};
use idem_core::Payload;
use idem_tower::{DEFAULT_OPERATION, StoredResponse};

use crate::{
    stop::{Stop, explain},
    value::{self, DigitKeys},
};

#[derive(clap::Args)]
#[command(
    next_help_heading = "The result to replay (without one, a retry learns only that the work finished)"
)]
#[command(group = ArgGroup::new("result").args(["status", "value"]).conflicts_with("not_executed"))]
#[command(group = ArgGroup::new("http").multiple(true).requires("status").conflicts_with_all(["value", "not_executed"]))]
pub(crate) struct ResultArgs {
    /// The status of an HTTP response
    #[arg(long, value_parser = clap::value_parser!(u16).range(200..600))]
    status: Option<u16>,
    /// Its body
    #[arg(long, group = "http", allow_hyphen_values = true)]
    body: Option<String>,
    /// Its body, from a file
    #[arg(long, group = "http", conflicts_with = "body", value_name = "FILE")]
    body_file: Option<PathBuf>,
    /// One of its headers. Content-Type is application/json for JSON, unless you give another
    #[arg(long, group = "http", value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// The record is an HTTP layer's, though its operation is not called `http`
    #[arg(long = "http", group = "http")]
    named_layer: bool,
    /// What a guarded function returned, or its final error, as JSON
    #[arg(long, value_name = "JSON", allow_hyphen_values = true)]
    value: Option<String>,
    /// The type of the value's map keys that are all digits, if it has any
    #[arg(long, requires = "value", conflicts_with_all = ["status", "not_executed"], ignore_case = true, value_name = "TYPE")]
    digit_keys: Option<DigitKeys>,
}

impl ResultArgs {
    /// A finished record cannot be resolved again, so whatever would not replay is refused here.
    pub(crate) fn payload(&self, succeeded: bool) -> Result<Payload, Stop> {
        match (self.status, &self.value) {
            (Some(status), _) if succeeded != (status < 400) => Err(Stop::usage(
                "--succeeded takes a status below 400, and --failed one from 400 on",
            )),
            (Some(status), _) => Ok(self.response(status)?.to_payload()),
            (None, Some(json)) => {
                let value = value::parse(json, self.digit_keys)
                    .map_err(|fault| Stop::Usage(format!("--value {fault}")))?;
                Payload::encode(&value).map_err(|error| Stop::Usage(explain(&error)))
            }
            (None, None) => Ok(Payload::not_kept("")),
        }
    }

    /// A record does not say which kind of result its callers read, but its operation hints at it.
    pub(crate) fn check_for(&self, operation: &str) -> Result<(), Stop> {
        let is_http = self.named_layer || operation == DEFAULT_OPERATION;
        match (self.status, &self.value) {
            (_, Some(_)) if is_http => {
                Err(Stop::usage("this record is an HTTP request's: give --status, not --value"))
            }
            (Some(_), _) if !is_http => Err(Stop::Usage(format!(
                "the operation is {operation:?}: give --value if that is a guarded function or an \
                 inbox, which cannot replay a response, or add --http if it is an HTTP layer"
            ))),
            _ => Ok(()),
        }
    }

    fn response(&self, status: u16) -> Result<StoredResponse, Stop> {
        let body = match &self.body_file {
            Some(path) => fs::read(path)
                .map_err(|error| Stop::Usage(format!("cannot read --body-file: {error}")))?,
            None => self.body.clone().unwrap_or_default().into_bytes(),
        };
        if matches!(status, 204 | 205 | 304) && !body.is_empty() {
            return Err(Stop::Usage(format!("a response with status {status} has no body")));
        }
        let is_json = serde_json::from_slice::<serde::de::IgnoredAny>(&body).is_ok();
        let mut response =
            StoredResponse::new(StatusCode::from_u16(status).expect("in range"), body);
        for text in &self.header {
            let (name, value) = header(text).ok_or_else(|| {
                Stop::usage("a header is a name, a colon and a value, as in `Location: /orders/7`")
            })?;
            response.headers.append(name, value);
        }
        if is_json {
            let json = HeaderValue::from_static("application/json");
            response.headers.entry(CONTENT_TYPE).or_insert(json);
        }
        let stored = StoredResponse::from_payload(response.to_payload()).expect("just encoded");
        if let Some(name) = response.headers.keys().find(|name| !stored.headers.contains_key(*name))
        {
            return Err(Stop::Usage(format!("a {name} header is never replayed: leave it out")));
        }
        Ok(response)
    }
}

fn header(text: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once(':')?;
    Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
}
