//! What the tool prints, and what it keeps to itself.

use std::collections::BTreeMap;

use anyhow::Result;
use idem_core::{
    RecordId,
    store::{Entry, Lifetime, Revision},
};
use idem_harness::Port;
use idem_sql::{SqliteStore, sqlx};

use crate::site::{Site, idem, leave_unknown, run};

#[tokio::test(flavor = "multi_thread")]
async fn stored_text_cannot_drive_the_terminal() -> Result<()> {
    const UNRULY: &str = "a\u{1b}[2J\r\nb\u{9b}\u{7f}\u{202e}\u{2028}\u{e0041}\t";
    let site = Site::sqlite().await?;
    let note = format!("{UNRULY} \"blå\" हिंदी 注文");
    let id = leave_unknown(&site.guard.operation(UNRULY), "a", &note).await;
    assert_eq!(site.json(&["list"])[0]["note"], note);
    site.run(&["list"]).is(0, r#"\u{e0041}\t "blå" हिंदी 注文"#);
    assert_eq!(site.run(&["list"]).out.lines().count(), 2);

    let resolve = ["resolve", &id, "--succeeded", "--http", "--status", "200", "--body", UNRULY];
    for args in [
        &["list"][..],
        &["list", "--json"],
        &["show", &id],
        &resolve,
        &[&resolve[..], &["--yes"]].concat(),
        &["show", &id, "--body"],
        &["show", &id, "--body", "--json"],
        &[UNRULY],
    ] {
        let run = site.run(args);
        let shown = run.out + &run.err;
        let is_unruly = |c: char| UNRULY.contains(c) && !matches!(c, ' '..='~' | '\n');
        assert!(!shown.is_empty() && !shown.contains(is_unruly), "{shown:?}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stored_result_is_shown_only_when_asked_for() -> Result<()> {
    let site = Site::sqlite().await?;
    let charge = site.guard.operation("charge");
    let value =
        charge.call("ada", "value", &()).run(async |_| Ok("card 4242".to_owned())).await?.id;
    let odd = BTreeMap::from([(4242, true)]);
    let odd = charge.call("ada", "odd", &()).run(async |_| Ok(odd)).await?.id;
    let http = leave_unknown(&charge, "http", "").await;
    let response = ["--http", "--status", "402", "--body", "card 4242", "--header", "x-card: 4242"];
    site.run(&[&["resolve", &http, "--failed", "-y"], &response[..]].concat()).is(0, "as failed");

    for id in [value.to_string(), odd.to_string(), http.clone()] {
        for format in [&[][..], &["--json"]] {
            let shown = site.run(&[&["show", &id], format].concat());
            assert!(shown.code == 0 && !shown.out.replace(&id, "").contains("4242"), "{shown:?}");
            let shown = site.run(&[&["show", &id, "--body"], format].concat());
            assert!(shown.out.replace(&id, "").contains("4242"), "{shown:?}");
        }
    }
    let shown = &site.json(&["show", &http, "--derived-key", "provider"])[0];
    assert_eq!((&shown["state"], &shown["status"]), (&"failed".into(), &402.into()));
    assert_eq!(shown["derived_key"], http.parse::<RecordId>()?.derived_key("provider").to_string());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unreadable_record_fails_the_list_and_hides_no_other() -> Result<()> {
    let site = Site::sqlite().await?;
    let id = leave_unknown(&site.guard.operation("charge"), "a", "").await;
    let (junk, lifetime) = (RecordId::from_bytes([0; 32]), Lifetime::Unresolved);
    _ = site.store.insert(&junk, Entry { revision: Revision(1), bytes: b"\xff", lifetime }).await?;

    let list = site.run(&["list"]);
    list.is(1, &id);
    list.is(1, &format!("record {junk} cannot be read"));
    Ok(())
}

#[test]
fn no_error_or_help_shows_a_password_or_a_secret() -> Result<()> {
    let closed = Port::reserve()?;
    for scheme in ["redis", "postgres", "mysql", "smtp"] {
        let url = format!("{scheme}://app:hunter2@{}/0", closed.addr());
        let malformed = format!("{scheme}://app:hunter2@{}x/0", closed.addr());
        for (args, code) in [
            (&["list"][..], if scheme == "smtp" { 2 } else { 1 }),
            (&["--store", &malformed, "list"], if scheme == "smtp" { 2 } else { 1 }),
            (&[&url, "list"], 2),
            (&["show", &url], 2),
            (&["list", &format!("--stor={url}")], 2),
            (&["list", "--secret", "hunter2"], 2),
            (&["list", "--secret-hex", "hunter2"], 2),
        ] {
            let ran = run(idem(args).env("IDEM_STORE", &url).env("IDEM_NAMESPACE", "payments"));
            assert!(ran.code == code && !format!("{ran:?}").contains("hunter2"), "{ran:?}");
        }
    }
    let variables =
        ["IDEM_STORE", "IDEM_NAMESPACE", "IDEM_TABLE", "IDEM_SECRET", "IDEM_SECRET_HEX"];
    let variables = variables.map(|name| (name, "hunter2"));
    let help = run(idem(&["--help"]).envs(variables));
    assert!(help.out.contains("IDEM_SECRET") && !help.out.contains("hunter2"), "{help:?}");
    Ok(())
}

#[test]
fn a_password_or_a_secret_in_the_wrong_place_is_not_quoted() {
    const URL: &str = r#"redis://app:hunter2"@127.0.0.1:1"#;
    let id = "0".repeat(64);
    for (args, variable) in [
        (&["app:hunter2@127.0.0.1:1", "list"][..], None),
        (&["list", "--secret", "unquoted", "hunter2"], None),
        (&["list", "--all=hunter2"], None),
        (&["show", "hunter2"], None),
        (&["show", "--hunter2"], None),
        (&["schema", "password=hunter2"], None),
        (&["resolve", &id, "--failed", "--status", "500", "--body-file", URL], None),
        (&["list", "--namespace", URL], None),
        (&["list"], Some("IDEM_NAMESPACE")),
        (&["list"], Some("IDEM_TABLE")),
    ] {
        let mut command = idem(args);
        command.env("IDEM_STORE", "memory").env("IDEM_NAMESPACE", "payments");
        let ran = run(command.envs(variable.map(|name| (name, URL))));
        assert!(ran.code == 2 && !format!("{ran:?}").contains("hunter2"), "{ran:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_closed_pipe_changes_no_exit_code_and_is_no_yes() -> Result<()> {
    let site = Site::sqlite().await?;
    let code = |args: &[&str]| -> Result<_> {
        let (_, closed) = std::io::pipe()?;
        Ok(site.command(args).stdout(closed.try_clone()?).stderr(closed).status()?.code())
    };
    assert_eq!(code(&["list"])?, Some(0));
    let id = leave_unknown(&site.guard.operation("charge"), "a", "").await;
    for (args, expected) in [
        (&["list"][..], 0),
        (&["show", &id, "--json"], 0),
        (&["purge"], 0),
        (&["schema"], 0),
        (&["--help"], 0),
        (&["lst"], 2),
        (&["show", &"0".repeat(64)], 3),
        (&["resolve", &id, "--failed"], 5),
        (&["resolve", &id, "--failed", "--yes"], 0),
        (&["resolve", &id, "--failed", "--yes"], 4),
    ] {
        assert_eq!(code(args)?, Some(expected), "{args:?}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_printed_schema_is_one_that_a_store_and_the_tool_accept() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let url = format!("sqlite://{}", dir.path().join("own.db").display());
    let tool = |args: &[&str]| run(idem(args).args(["--store", &url, "--namespace", "shop"]));
    tool(&["list"]).is(1, "error");
    assert_eq!(dir.path().read_dir()?.count(), 0, "a mistyped path made a file");

    let sql = tool(&["schema", "--table", "once"]).out;
    let pool = sqlx::SqlitePool::connect(&format!("{url}?mode=rwc")).await?;
    sqlx::raw_sql(sqlx::AssertSqlSafe(sql)).execute(&pool).await?;
    let builder = SqliteStore::builder("shop".parse()?).table("once".parse()?);
    let guard = idem_core::Guard::new(builder.create_schema(false).open(pool).await?);
    let id = leave_unknown(&guard.operation("charge"), "a", "").await;

    tool(&["list", "--table", "once"]).is(0, &id);
    tool(&["list"]).is(1, "idem_records");
    let table = idem_sql::Table::default();
    assert_eq!(run(&mut idem(&["schema", "PostgreSQL"])).out, idem_sql::PgStore::schema(&table));
    assert_eq!(run(&mut idem(&["schema", "mariadb"])).out, idem_sql::MySqlStore::schema(&table));
    run(&mut idem(&["schema"])).is(2, "only SQL stores");
    Ok(())
}
