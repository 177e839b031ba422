use crate::sandbox::{Sandbox, fails, passes};

fn library(source: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.package("crates/one", "[features]\na = []\nb = []");
    sandbox.write("crates/one/src/lib.rs", source);
    sandbox
}

#[test]
fn each_check_fails_on_its_kind_of_fault() {
    for (check, source, complaint) in [
        ("fmt", "pub fn  f() {}\n", "Diff in"),
        ("clippy", "#[cfg(all(test, feature = \"a\"))]\nfn unused() {}\n", "never used"),
        ("build", "pub const N: u8 = \"\";\n", "mismatched types"),
        ("doc", "//! [`Nowhere`]\n", "unresolved link"),
    ] {
        fails(library(source).xtask("lint").arg(check), complaint);
    }
}

#[test]
fn a_feature_that_needs_another_fails_only_when_built_alone() {
    let sandbox = library(
        "#[cfg(feature = \"a\")]\npub struct A;\n#[cfg(feature = \"b\")]\npub struct B(pub A);\n",
    );
    passes(sandbox.xtask("lint").args(["fmt", "clippy", "build", "doc"]));
    fails(sandbox.xtask("lint").arg("features"), "--features b -- -D warnings` ended with");
}

#[test]
fn the_benchmarks_are_checked_in_their_own_workspace() {
    let sandbox = library("\n");
    sandbox.package("benches", "[workspace]");
    sandbox.write("benches/src/lib.rs", "fn unused() {}\n");
    fails(sandbox.xtask("lint").arg("benches"), "never used");
}
