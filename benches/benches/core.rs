//! Baselines for core's smallest steps: `cargo bench`, in this folder.

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use futures_util::FutureExt;
use idem_bench::{
    contest::Subject,
    rows::memory::Idem,
    workload::{REQUEST, SCOPE},
};
use idem_core::{Fingerprint, keys, memory::MemoryStore, store::Store};

/// Nothing on the memory store waits, so no runtime enters the figures.
fn now<F: Future>(future: F) -> F::Output {
    future.now_or_never().expect("it is ready at once")
}

fn baselines(criterion: &mut Criterion) {
    let (store, key) = (MemoryStore::new(), keys::random());
    let mut idem = Idem::new(store.clone());
    let id = idem.0.record_id(SCOPE, &key).unwrap();
    now(idem.call(&key));

    criterion.bench_function("memory store read", |bencher| {
        bencher.iter(|| now(store.get(black_box(&id))).unwrap().unwrap());
    });
    criterion
        .bench_function("guard replay", |bencher| bencher.iter(|| now(idem.call(black_box(&key)))));
    criterion.bench_function("composite key", |bencher| {
        bencher.iter(|| keys::composite(black_box(["invoice", "2027-01", SCOPE])).unwrap());
    });
    criterion.bench_function("JSON fingerprint", |bencher| {
        bencher.iter(|| Fingerprint::of_json(black_box(REQUEST)));
    });
}

criterion_group!(benches, baselines);
criterion_main!(benches);
