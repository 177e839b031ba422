//! Results replay as themselves.

use std::{
    assert_matches, collections::BTreeMap, fmt::Debug, future::ready, net::IpAddr, time::Duration,
};

use futures_util::FutureExt;
use idem_core::{Error, Guard, Payload, PayloadError, memory::MemoryStore};
use serde::{Deserialize, Serialize, Serializer, de::DeserializeOwned, ser};
use serde_json::json;

use crate::rig::*;

#[derive(Debug, Deserialize)]
pub(crate) struct Unserializable;

impl Serialize for Unserializable {
    fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        Err(ser::Error::custom("not today"))
    }
}

/// Compares by `Debug`, which tells NaN and the two zeros apart as `==` does not.
#[track_caller]
pub(crate) fn assert_replays<T: Clone + Debug + Serialize + DeserializeOwned>(value: &T) {
    let operation = Guard::new(MemoryStore::new()).operation("echo");
    let run = || {
        let call = operation.call(SCOPE, KEY, &());
        call.run(|_| ready(Ok(value.clone()))).now_or_never().unwrap()
    };
    executed(run());
    let replay = run().map(|outcome| (outcome.is_replay(), outcome.value));
    assert_eq!(format!("{replay:?}"), format!("Ok((true, {value:?}))"));
}

/// A `Some(None)` anywhere in a result changes how all of it is encoded.
macro_rules! replays {
    ($($name:ident: $($value:expr),+;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn replay_as_themselves() {
                $(assert_replays(&$value);)+
            }

            #[test]
            fn replay_as_themselves_beside_some_none() {
                $(assert_replays(&($value, Some(None::<u8>)));)+
            }
        }
    )*};
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Unit;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Empty {}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Cents(u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Plain {
    Unit,
    Newtype(Cents),
    Tuple(u8, u8),
    Struct { amount: Option<u8> },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
enum Internal<T> {
    NoData,
    Holds { value: T },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", content = "data")]
enum Adjacent<T> {
    NoData,
    Holds(T),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged<T> {
    Flag { flag: bool },
    Holds { value: T },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Flat<T> {
    id: u8,
    #[serde(flatten)]
    rest: T,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Holder<T> {
    value: T,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Sparse {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    first: Option<u8>,
    second: u8,
}

const ADDRESS: IpAddr = IpAddr::V4(std::net::Ipv4Addr::LOCALHOST);

replays! {
    empty_values: (), None::<u8>, 0, false, String::new(), Vec::<u8>::new(), Unit, Empty {};
    nested_options: Some(()), Some(None::<u8>), Some(Some(None::<u8>)), Some(Unit), Some(0xc0),
        vec![None, Some(None), Some(Some(1))], Ok::<_, u8>(Some(()));
    floats: f64::NAN, f32::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 0.1_f32, 1e300, 5e-324;
    wide_integers: u128::MAX, i128::MIN, 1_u128, u64::MAX, i64::MIN;
    texts: 'é', String::from("\0\"\\\r\n\u{2028}😀"), ADDRESS, Duration::new(1, 2);
    enums: Plain::Unit, Plain::Newtype(Cents(1)), Plain::Tuple(1, 2), Plain::Struct { amount: None };
    tagged_enums: Internal::<u8>::NoData, Internal::Holds { value: ADDRESS },
        Internal::Holds { value: Some(None::<u8>) }, Adjacent::<u8>::NoData, Adjacent::Holds(1.0),
        Untagged::<u8>::Flag { flag: true }, Untagged::Holds { value: f64::NAN };
    enums_in_tagged_enums: Internal::Holds { value: Plain::Unit },
        Internal::Holds { value: Plain::Tuple(1, 2) }, Internal::Holds { value: Unit },
        Untagged::Holds { value: Plain::Struct { amount: Some(1) } };
    flattened_fields: Flat { id: 1, rest: Holder { value: ADDRESS } },
        Flat { id: 1, rest: Holder { value: Some(None::<u8>) } },
        Flat { id: 1, rest: Internal::Holds { value: 2 } },
        Flat { id: 1, rest: Plain::Struct { amount: None } },
        Flat { id: 1, rest: json!({"a b": null}) };
    skipped_fields: Sparse { first: None, second: 2 };
    json_values: json!(null), Some(json!(null)), json!({}), json!([]),
        json!({"a": [1, -1, 1.0, 0.1, u64::MAX, "x", null, {"": true}]});
    maps_with_other_keys: BTreeMap::from([(1, 2), (-3, 4)]), BTreeMap::from([((1, 'a'), 0)]),
        BTreeMap::from([(None, 1), (Some(true), 2)]), Internal::Holds { value: BTreeMap::from([(1, 2)]) };
}

#[test]
fn a_result_outlives_new_reordered_and_removed_fields() {
    let stored = Payload::encode(&json!({"second": 2, "removed": 3})).unwrap();
    let Sparse { first, second } = stored.decode().unwrap();
    assert_eq!((first, second), (None, 2));
}

#[test]
fn raw_bytes_and_values_are_never_taken_for_each_other() {
    assert_matches!(Payload::raw(&[1][..]).decode::<u8>(), Err(PayloadError::NotAValue));
    assert_matches!(Payload::not_kept(&[1][..]).decode::<u8>(), Err(PayloadError::NotAValue));
    assert_eq!(Payload::encode(&1).unwrap().into_raw(), None);
}

#[tokio::test(start_paused = true)]
async fn a_result_that_cannot_be_serialized_reaches_its_caller_and_is_never_made_again() {
    let rig = Rig::new().await;
    executed(rig.call().run(|_| ready(Ok(Unserializable))).await);
    assert_matches!(rig.pay().await, Err(Error::ResultNotKept { succeeded: true, .. }));
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Renamed {
    #[serde(rename = "@type")]
    kind: u8,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum OneOrMany<T> {
    One(T),
    Many(Vec<u64>),
}

replays! {
    newtypes_in_tagged_enums: Internal::Holds { value: Cents(1) }, Untagged::Holds { value: Cents(1) },
        Internal::Holds { value: Plain::Newtype(Cents(1)) };
    newtypes_in_flattened_fields: Flat { id: 1, rest: Holder { value: Cents(5) } };
    newtypes_beside_lists: OneOrMany::One(Cents(5));
    empty_structs_in_tagged_enums: Internal::Holds { value: Empty {} };
    unit_structs_in_untagged_enums: OneOrMany::One(Unit), Untagged::Holds { value: Unit };
    renamed_fields: Renamed { kind: 1 };
}
