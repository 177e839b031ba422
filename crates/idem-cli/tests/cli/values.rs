//! Typed results, from `show --body` to `resolve --value` and on to a retry.

use std::{collections::BTreeMap, ffi::CString, fmt::Debug};

use anyhow::Result;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::site::{Site, leave_unknown};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Method {
    Cash,
    Card(String),
    Split(u8, u8),
    Transfer { iban: String, fee: Option<f64> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Receipt {
    wei: u128,
    #[serde(flatten)]
    method: Tagged,
    refund: Option<Box<Self>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Tagged {
    Instant { cents: i64 },
}

/// What `show` prints of a stored `value`.
async fn shown<T: Serialize + DeserializeOwned>(site: &Site, value: T) -> Result<String> {
    let (charge, key) = (site.guard.operation("charge"), idem_core::keys::random());
    let id = charge.call("ada", &key, &()).run(async |_| Ok(value)).await?.id.to_string();
    let table = site.run(&["show", &id, "--body"]).out;
    let value = table.lines().find_map(|line| line.strip_prefix("value ")).expect("a value").trim();
    site.run(&["show", &id, "--body", "--json"]).is(0, &format!(r#""value":{value}}}"#));
    Ok(value.into())
}

/// Checks that `value` is shown as `serde_json` writes it, and that this text replays as `value`.
async fn round_trip<T>(site: &Site, value: T, options: &[&str]) -> Result<()>
where
    T: Serialize + DeserializeOwned + Clone + PartialEq + Debug,
{
    let json = shown(site, value.clone()).await?;
    assert_eq!(json, serde_json::to_string(&value)?);

    let (charge, key) = (site.guard.operation("charge"), idem_core::keys::random());
    let id = leave_unknown(&charge, &key, "").await;
    site.run(&[&["resolve", &id, "--succeeded", "-y", "--value", &json], options].concat())
        .is(0, "Resolved");
    let retry = charge.call("ada", &key, &()).run(async |_| Err::<T, _>("ran again".into()));
    assert_eq!(retry.await?.value, value);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn what_show_prints_is_what_resolve_takes_and_a_retry_gets() -> Result<()> {
    let site = Site::sqlite().await?;
    let receipt = Receipt { wei: u128::MAX, method: Tagged::Instant { cents: -5 }, refund: None };
    let methods = vec![
        Method::Cash,
        Method::Card("4242".into()),
        Method::Split(1, 2),
        Method::Transfer { iban: "NO93".into(), fee: Some(0.1) },
    ];
    macro_rules! each {
        ($($value:expr => $options:expr,)*) => {
            $(Box::pin(round_trip(&site, $value, &$options)).await?;)*
        };
    }
    each! {
        () => [],
        (Some(7), None::<u8>, true, 'é') => [],
        Receipt { refund: Some(Box::new(receipt.clone())), ..receipt } => [],
        methods => [],
        (u64::MAX, i64::MIN, u128::from(u64::MAX) + 1, i128::MIN) => [],
        [1e19, -0.0, 12.0, f64::MAX, 5e-324, 1.071_566_039_146_582_6e-75] => [],
        CString::new(*b"serde sees bytes \xff")? => [],
        BTreeMap::from([(-1, true), (i128::MAX, false)]) => ["--digit-keys", "integer"],
        BTreeMap::from([("7".to_owned(), 1), ("x".to_owned(), 2)]) => ["--digit-keys", "TEXT"],
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn what_json_cannot_hold_is_still_shown() -> Result<()> {
    let site = Site::sqlite().await?;
    assert_eq!(shown(&site, BTreeMap::from([((1, 2), true)])).await?, "[[[1,2],true]]");
    assert_eq!(shown(&site, [f64::NAN, f64::NEG_INFINITY]).await?, r#"["NaN","-inf"]"#);
    assert_eq!(shown(&site, Some(None::<u8>)).await?, "null");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_value_that_is_unclear_or_of_the_wrong_kind_is_refused() -> Result<()> {
    let site = Site::sqlite().await?;
    let id = leave_unknown(&site.guard.operation("charge"), "a", "").await;
    for (args, said) in [
        (["--value", "pay_1"], "not JSON"),
        (["--value", "1 2"], "not JSON"),
        (["--value", "NaN"], "not JSON"),
        (["--value", r#"{"cents":1,"cents":2}"#], "twice"),
        (["--value", r#"[{"7":true}]"#], "--digit-keys"),
        (["--value", "340282366920938463463374607431768211456"], "out of range"),
        (["--value", "1e999"], "out of range"),
        (["--value", &"[".repeat(100_000)], "nests deeper"),
        (["--digit-keys", "text"], "--value"),
        (["--status", "201"], "give --value"),
    ] {
        site.run(&[&["resolve", &id, "--succeeded", "-y"], &args[..]].concat()).is(2, said);
    }
    assert_eq!(site.json(&["list"]).len(), 1);
    Ok(())
}
