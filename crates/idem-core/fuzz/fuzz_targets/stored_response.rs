//! Stored responses, replayed by the layer.
#![no_main]

use http::StatusCode;
use idem_core::{Claimed, Ending, Payload, Scope, fingerprint::FingerprintBuilder};
use idem_fuzz::{Server, block_on};
use idem_tower::{DEFAULT_OPERATION, StoredResponse};

/// Records `payload` as the answer to the request that the target sends.
async fn plant(server: &Server, payload: Payload) {
    let mut request = FingerprintBuilder::new();
    let none = || std::iter::empty::<(&str, &str)>();
    request.bytes(b"POST").bytes(b"/").fields(none()).fields(none());
    request.bytes(b"text/plain").fields(none()).bytes(b"");

    let operation = server.guard.operation(DEFAULT_OPERATION);
    let call = operation.call_fingerprinted(Scope::shared_by_all_callers(), "k", request.finish());
    let Ok(Claimed::Won(claim)) = call.claim().await else { panic!("the key is taken") };
    claim.finish(Ending::Succeeded(payload)).await;
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (server, payload) = (Server::default(), Payload::raw(input.to_vec()));
    block_on(plant(&server, payload.clone()));
    let status = server.post("text/plain", b"");
    assert_eq!(server.runs(), 0);

    match StoredResponse::from_payload(payload) {
        Ok(stored) => {
            assert_eq!(status, stored.status);
            let again = StoredResponse::from_payload(stored.to_payload()).unwrap();
            assert_eq!((again.status, again.body), (stored.status, stored.body));
        }
        Err(_) => assert_eq!(status, StatusCode::INTERNAL_SERVER_ERROR),
    }
});
