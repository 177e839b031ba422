//! Requests with equal meanings replay, and no others do.

use std::collections::BTreeMap;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    test_runner::RngSeed,
};

use crate::{
    fingerprint::{FORM, multipart, replays},
    rig::{Draft, post},
};

/// Each name's values, in order.
type Fields = BTreeMap<String, Vec<String>>;

/// Few letters, and those that delimit, so that near misses are common.
fn fields() -> impl Strategy<Value = Fields> {
    btree_map("[ab=&]{1,2}", vec("[a+ %&=\"é]{0,2}", 1..3), 0..3)
}

fn syntax() -> impl Strategy<Value = Syntax> {
    prop::sample::select(&[Syntax::Query, Syntax::Form, Syntax::Json, Syntax::Multipart])
}

#[derive(Clone, Copy, Debug)]
enum Syntax {
    Query,
    Form,
    Json,
    Multipart,
}

/// `fields` as a request. `style` picks the order of names, the escapes and the boundary.
fn spell(syntax: Syntax, fields: &Fields, style: u8) -> Draft {
    let mut names: Vec<_> = fields.iter().collect();
    names.rotate_left(usize::from(style / 2) % fields.len().max(1));
    let is_ornate = style % 2 == 1;
    let pairs = names.iter().flat_map(|(name, values)| values.iter().map(move |v| (*name, v)));
    let escape = |text: &str| match syntax {
        Syntax::Json if is_ornate => {
            let units: Vec<_> = text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
            format!(" \"{}\"\r\n", units.concat())
        }
        Syntax::Json => serde_json::to_string(text).unwrap(),
        _ if is_ornate => join("", text.bytes().map(|byte| format!("%{byte:02x}"))),
        _ => percent_encode(text.as_bytes(), NON_ALPHANUMERIC).to_string().replace("%20", "+"),
    };

    let form = join("&", pairs.clone().map(|(name, value)| escape(name) + "=" + &escape(value)));
    match syntax {
        Syntax::Query => post("k").uri(&format!("/?{form}")),
        Syntax::Form => post("k").typed(FORM, form),
        Syntax::Json => {
            let members = names.iter().map(|(name, values)| {
                let values = join(",", values.iter().map(|value| escape(value)));
                format!("{}:[{values}]", escape(name))
            });
            post("k").json(format!("{{{}}}", join(",", members)))
        }
        Syntax::Multipart => {
            let parts: Vec<_> = pairs.map(|(name, v)| (format!("name=\"{name}\""), v)).collect();
            let parts: Vec<_> = parts.iter().map(|(head, v)| (&**head, v.as_str())).collect();
            multipart(&format!("boundary{style}"), &parts)
        }
    }
}

fn join(separator: &str, items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(separator)
}

fn is_replayed(pair: [Draft; 2]) -> bool {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(replays(|layer| layer, pair))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn equal_meanings_replay(syntax in syntax(), fields in fields(), styles: [u8; 2]) {
        prop_assert!(is_replayed(styles.map(|style| spell(syntax, &fields, style))));
    }

    #[test]
    fn one_changed_field_is_a_mismatch(
        syntax in syntax(),
        first in fields(),
        change in fields(),
        styles: [u8; 2],
    ) {
        let mut second = first.clone();
        second.extend(change.into_iter().take(1));
        let pair = [spell(syntax, &first, styles[0]), spell(syntax, &second, styles[1])];
        prop_assert_eq!(is_replayed(pair), first == second);
    }

    #[test]
    fn any_bytes_replay_as_themselves(
        media_type in "(application/json|multipart/form-data; boundary=b|[ -~]{0,20})",
        body in "(--b|\r\n|--|: |[\\[\\]{}\",1\\\\]|\\PC){0,20}",
    ) {
        prop_assert!(is_replayed([(); 2].map(|()| post("k").typed(&media_type, &body))));
    }
}
