//! The orders example leaves one order, one event and one response, wherever it is killed.

use std::{
    process::Command,
    thread::{self, JoinHandle},
};

use idem_harness::{Port, Postgres, Process, Proxy, Ready, wait_for};
use idem_sql::sqlx::{self, Connection, PgConnection};
use tokio::runtime::Runtime;

use crate::fixture::{Client, Reply};

struct Shop {
    service: Process,
    client: Client,
    /// Between the service and its database.
    proxy: Proxy,
    connection: PgConnection,
    runtime: Runtime,
    _server: (Postgres, Port),
}

impl Shop {
    fn start() -> Self {
        let (server, port) = (Postgres::start().unwrap(), Port::reserve().unwrap());
        let (proxy, url) = Proxy::for_url(&server.url()).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_idem-orders"));
        command.args(["--listen", &port.addr().to_string(), "--database", &url]);
        let runtime = Runtime::new().unwrap();
        Self {
            service: Process::start(command, Ready::Logs("Listening on")).unwrap(),
            client: Client { addr: port.addr() },
            proxy,
            connection: runtime.block_on(PgConnection::connect(&server.url())).unwrap(),
            runtime,
            _server: (server, port),
        }
    }

    fn query(&mut self, sql: &'static str) -> Vec<String> {
        self.runtime.block_on(sqlx::query_scalar(sql).fetch_all(&mut self.connection)).unwrap()
    }

    fn wait_for_rows(&mut self, sql: &'static str) {
        wait_for(sql, || Ok(self.query(sql).pop())).unwrap();
    }

    fn order_in_background(&self) -> JoinHandle<Result<Reply, ureq::Error>> {
        let client = self.client;
        thread::spawn(move || order(client))
    }

    /// Retries as a client would, and checks that the reply is the one order with the one event.
    fn settle(&mut self) -> Reply {
        let retry = || Ok(Some(order(self.client)?).filter(|reply| reply.status != 409));
        let reply = wait_for("the key to be free", retry).unwrap();
        assert_eq!(reply.status, 201);
        let placed = reply.json();
        assert_eq!(self.query("SELECT id::text FROM orders"), [placed["id"].to_string()]);
        let events = self.query("SELECT event_id::text FROM outbox");
        assert_eq!(events, [placed["event_id"].as_str().unwrap()]);

        let again = order(self.client).unwrap();
        assert!(again.is_replay() && again.body == reply.body);
        reply
    }
}

fn order(client: Client) -> Result<Reply, ureq::Error> {
    let headers = [
        ("authorization", "Bearer alice"),
        ("content-type", "application/json"),
        ("idempotency-key", "cart-7"),
    ];
    client.post("/orders", &headers, r#"{"cents": 1200}"#)
}

#[test]
#[ignore = "needs PostgreSQL"]
fn after_a_kill_before_the_commit_a_retry_runs() {
    let mut shop = Shop::start();
    // The handler writes its order, and then waits here to write its event.
    shop.query("BEGIN");
    shop.query("LOCK TABLE outbox");
    let first = shop.order_in_background();
    shop.wait_for_rows("SELECT mode FROM pg_locks WHERE NOT granted");
    shop.service.kill().unwrap();
    assert!(first.join().unwrap().is_err());
    shop.query("ROLLBACK");

    shop.service.restart().unwrap();
    let reply = shop.settle();
    assert!(!reply.is_replay());
    assert_eq!(reply.json()["id"], 2, "the first attempt should have written an order");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn after_a_kill_between_the_commit_and_the_response_a_retry_replays() {
    let mut shop = Shop::start();
    // The commit waits in a trigger, and the proxy then holds back its reply.
    shop.query(
        "CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql \
         AS 'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END'",
    );
    shop.query(
        "CREATE CONSTRAINT TRIGGER gate AFTER INSERT ON orders \
         INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION gate()",
    );
    shop.query("SELECT pg_advisory_lock(7)::text");
    let first = shop.order_in_background();
    shop.wait_for_rows("SELECT mode FROM pg_locks WHERE NOT granted");
    shop.proxy.stall();
    shop.query("SELECT pg_advisory_unlock(7)::text");
    shop.wait_for_rows("SELECT id::text FROM orders");
    shop.service.kill().unwrap();
    assert!(first.join().unwrap().is_err());
    shop.proxy.resume();

    shop.service.restart().unwrap();
    assert!(shop.settle().is_replay());
}
