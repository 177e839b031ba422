//! Starts the service, sends it requests and reads its ledger.

use std::{
    fs,
    io::Write,
    net::{SocketAddr, TcpStream},
    path::PathBuf,
    process::Command,
    sync::Arc,
};

use idem_harness::{Port, Process, Ready, wait_for};
use serde_json::{Value, json};
use tempfile::TempDir;
use ureq::{Agent, http::HeaderMap};

/// A ledger in a folder of its own. Give clones to the processes that share it.
#[derive(Clone)]
pub(crate) struct Ledger(Arc<TempDir>);

impl Ledger {
    pub(crate) fn new() -> Self {
        Self(Arc::new(TempDir::new().unwrap()))
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.0.path().join("ledger.jsonl")
    }

    pub(crate) fn charges(&self) -> Vec<Value> {
        let text = fs::read_to_string(self.path()).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub(crate) fn wait_for_charges(&self, count: usize) {
        let lines = || anyhow::Ok(fs::read_to_string(self.path())?.matches('\n').count());
        wait_for("the charges", || Ok((lines()? == count).then_some(()))).unwrap();
    }
}

/// A running service, which is killed when dropped.
pub(crate) struct Payments {
    pub(crate) process: Process,
    pub(crate) client: Client,
    pub(crate) ledger: Ledger,
    _port: Port,
}

impl Payments {
    /// Starts it on `store`, with a new ledger.
    pub(crate) fn start(store: &str, flags: &[&str]) -> Self {
        Self::start_with(Ledger::new(), store, flags)
    }

    pub(crate) fn start_with(ledger: Ledger, store: &str, flags: &[&str]) -> Self {
        let port = Port::reserve().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_idem-payments"));
        command.args(["--listen", &port.addr().to_string(), "--store", store]);
        command.arg("--ledger").arg(ledger.path()).args(flags);
        let process = Process::start(command, Ready::Logs("Listening on")).unwrap();
        Self { process, client: Client { addr: port.addr() }, ledger, _port: port }
    }
}

/// Sends each request on a new connection.
#[derive(Clone, Copy)]
pub(crate) struct Client {
    pub(crate) addr: SocketAddr,
}

impl Client {
    /// Pays 1200 from one account with a test card.
    pub(crate) fn pay(self, key: &str, card: &str) -> Reply {
        self.try_pay(key, card).unwrap()
    }

    /// Like [`pay`](Self::pay), for a service that may die.
    pub(crate) fn try_pay(self, key: &str, card: &str) -> Result<Reply, ureq::Error> {
        let headers = [
            ("authorization", "Bearer alice"),
            ("content-type", "application/json"),
            ("idempotency-key", key),
        ];
        self.post("/payments", &headers, json!({ "amount": 1200, "card": card }).to_string())
    }

    /// Sends what [`pay`](Self::pay) does, and leaves the response on the socket.
    pub(crate) fn begin_pay(self, key: &str, card: &str) -> TcpStream {
        let body = json!({ "amount": 1200, "card": card }).to_string();
        let request = format!(
            "POST /payments HTTP/1.1\r\nauthorization: Bearer alice\r\nidempotency-key: {key}\r\n\
             content-type: application/json\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}",
            body.len(),
        );
        let mut socket = TcpStream::connect(self.addr).unwrap();
        socket.write_all(request.as_bytes()).unwrap();
        socket
    }

    pub(crate) fn post(
        self,
        path: &str,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) -> Result<Reply, ureq::Error> {
        let agent: Agent =
            Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let mut request = agent.post(format!("http://{}{path}", self.addr));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let (head, mut body) = request.send(body.as_ref())?.into_parts();
        Ok(Reply { status: head.status.as_u16(), headers: head.headers, body: body.read_to_vec()? })
    }
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
}

impl Reply {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub(crate) fn is_replay(&self) -> bool {
        self.header("idempotent-replayed") == Some("true")
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    /// Asserts that the layer refused with `status` and `IDEMPOTENCY.{code}`.
    #[track_caller]
    pub(crate) fn assert_refused(&self, status: u16, code: &str) {
        let expected = json!(format!("IDEMPOTENCY.{code}"));
        assert_eq!((self.status, &self.json()["code"]), (status, &expected));
    }
}
