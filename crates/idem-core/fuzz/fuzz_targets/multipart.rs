//! Multipart fingerprints. The input is tried as a whole body, and as the content of one part.
#![no_main]

use http::StatusCode;
use idem_fuzz::Server;

fn post(server: &Server, boundary: &str, body: &[u8]) -> StatusCode {
    server.post(&format!("multipart/form-data; boundary={boundary}"), body)
}

fn post_part(server: &Server, boundary: &str, content: &[u8]) -> StatusCode {
    let head = format!("--{boundary}\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\n");
    let tail = format!("\r\n--{boundary}--\r\n");
    post(server, boundary, &[head.as_bytes(), content, tail.as_bytes()].concat())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let server = Server::default();
    assert_eq!(post(&server, "AaB03x", input), StatusCode::OK);
    assert_eq!(post(&server, "AaB03x", input), StatusCode::OK);
    assert_eq!(server.runs(), 1);

    // No content may hold its boundary.
    if input.windows(4).all(|window| window != b"--Zq") {
        let server = Server::default();
        assert_eq!(post_part(&server, "Zq1", input), StatusCode::OK);
        assert_eq!(post_part(&server, "Zq22", input), StatusCode::OK);
        let longer = [input, b"\n"].concat();
        assert_eq!(post_part(&server, "Zq1", &longer), StatusCode::UNPROCESSABLE_ENTITY);
        assert_eq!(server.runs(), 1);
    }
});
