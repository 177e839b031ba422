//! The key header: one value on each line of the input.
#![no_main]

use http::{HeaderValue, StatusCode};
use idem_fuzz::Server;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let lines = input.splitn(2, |byte| *byte == b'\n');
    let Ok(keys) = lines.map(HeaderValue::from_bytes).collect::<Result<Vec<_>, _>>() else {
        return;
    };
    let server = Server::default();
    let send = |keys: &[HeaderValue]| server.send(keys, "text/plain", b"");

    if send(&keys) == StatusCode::BAD_REQUEST {
        assert_eq!(server.runs(), 0);
        return;
    }
    // The values were taken as one key, so each of them names it alone.
    for key in keys {
        let text = key.to_str().unwrap().trim();
        if !text.starts_with('"') && !text.contains(',') {
            let quoted = format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""));
            assert_eq!(send(&[quoted.parse().unwrap()]), StatusCode::OK);
        }
        assert_eq!(send(&[key]), StatusCode::OK);
    }
    assert_eq!(server.runs(), 1);
});
