use std::io::Read;
use std::net::TcpStream;
use std::process::Command;

use anyhow::Result;
use idem_harness::{MySql, Postgres, RabbitMq, Redis, Service, output_of};

#[test]
#[ignore = "needs Redis"]
fn redis_keeps_its_data_over_a_crash_and_leaves_nothing_behind() -> Result<()> {
    let mut redis = Redis::start()?;
    redis.cli(&["SET", "key", "kept"])?;
    redis.process().restart()?;
    assert_eq!(redis.cli(&["GET", "key"])?, "kept");
    assert!(redis.cli(&["INCR", "key"]).is_err());

    let dir = redis.dir().to_owned();
    assert!(dir.join("appendonlydir").exists());
    drop(redis);
    assert!(!dir.exists());
    Ok(())
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_keeps_its_data_over_a_crash() -> Result<()> {
    let mut postgres = Postgres::start()?;
    let (url, psql) = (postgres.url(), Service::Postgres.program()?.with_file_name("psql"));
    let query = |sql| output_of(Command::new(&psql).args(["-XAtc", sql, &url]));
    query("CREATE TABLE kept AS SELECT 7")?;
    postgres.process().restart()?;
    assert_eq!(query("TABLE kept")?, "7");
    assert!(postgres.process().interrupt()?.success());
    Ok(())
}

#[test]
#[ignore = "needs MariaDB or MySQL"]
fn mysql_greets_clients_after_a_crash() -> Result<()> {
    const PROTOCOL_VERSION: u8 = 10;
    let mut mysql = MySql::start()?;
    mysql.process().restart()?;
    // A host without an account gets an error packet in place of the greeting.
    let mut greeting = [0; 5];
    TcpStream::connect(mysql.addr())?.read_exact(&mut greeting)?;
    assert_eq!(greeting[4], PROTOCOL_VERSION);
    assert!(mysql.process().terminate()?.success());
    Ok(())
}

#[test]
#[ignore = "needs RabbitMQ"]
fn rabbitmq_listens_again_after_a_crash() -> Result<()> {
    let mut broker = RabbitMq::start()?;
    broker.process().kill()?;
    assert!(TcpStream::connect(broker.addr()).is_err());
    broker.process().restart()?;
    TcpStream::connect(broker.addr())?;
    assert_eq!(broker.ctl(&["list_vhosts"])?, "/");
    Ok(())
}
