//! The instruments, and which event feeds which.

use std::{sync::Arc, time::Duration};

use idem_core::{
    EndingKind,
    observe::{CallOutcome, Event, LockResult, Observer},
};
use opentelemetry::{
    KeyValue,
    metrics::{Counter, Histogram, Meter, UpDownCounter},
};

use crate::labels::{Operations, error_type, store_operation};

/// From a local store's reply to work that outlasts a lease, in milliseconds.
const BUCKETS: [f64; 17] =
    [0.1, 0.25, 0.5, 1., 2.5, 5., 10., 25., 50., 100., 250., 500., 1e3, 2.5e3, 5e3, 10e3, 30e3];

/// An [`Observer`] that records on a meter. Clones share their instruments.
#[derive(Clone, Debug)]
pub struct OtelObserver {
    operations: Arc<Operations>,
    requests: Counter<u64>,
    execution_time: Histogram<f64>,
    unknown_executions: Counter<u64>,
    lost_leases: Counter<u64>,
    pending_saves: UpDownCounter<i64>,
    lost_saves: Counter<u64>,
    reconciliations: Counter<u64>,
    lock_tries: Counter<u64>,
    lock_wait: Histogram<f64>,
    lost_locks: Counter<u64>,
    store_calls: Counter<u64>,
    store_time: Histogram<f64>,
    store_errors: Counter<u64>,
}

impl OtelObserver {
    /// Makes the instruments on `meter`.
    pub fn new(meter: &Meter) -> Self {
        let counter = |name, about| meter.u64_counter(name).with_description(about).build();
        // A series that first appears at 1 shows no increase, and would set off no alert.
        let alarm = |name, about| {
            let alarm = counter(name, about);
            alarm.add(0, &[]);
            alarm
        };
        let timer = |name, about| {
            let timer = meter.f64_histogram(name).with_description(about);
            timer.with_unit("ms").with_boundaries(BUCKETS.into()).build()
        };
        let pending_saves = meter
            .i64_up_down_counter("idempotency.save.pending")
            .with_description("Endings that are not yet recorded")
            .build();
        pending_saves.add(0, &[]);
        Self {
            operations: Arc::new(Operations::new()),
            requests: counter("idempotency.request.total", "Guarded calls"),
            execution_time: timer("idempotency.execution.duration_ms", "Time that work took"),
            unknown_executions: alarm("idempotency.execution.unknown.total", "Unknown endings"),
            lost_leases: alarm("idempotency.lease.lost.total", "Work that lost its lease"),
            pending_saves,
            lost_saves: alarm("idempotency.save.lost.total", "Endings that were never recorded"),
            reconciliations: counter("idempotency.reconciliation.total", "Reconcilers' answers"),
            lock_tries: counter("idempotency.lock.acquisition.total", "Tries at a lock"),
            lock_wait: timer("idempotency.lock.wait_ms", "Time to get a lock or give up"),
            lost_locks: alarm("idempotency.lock.lost.total", "Work that lost its lock"),
            store_calls: counter("idempotency.store.operation.total", "Store calls"),
            store_time: timer("idempotency.store.duration_ms", "Time that store calls took"),
            store_errors: counter("idempotency.store.error.total", "Store calls that failed"),
        }
    }

    /// The labels of an event in `operation`.
    fn labels(&self, operation: &str, key: &'static str, value: &'static str) -> [KeyValue; 2] {
        let start_at_zero = |operation: &KeyValue| {
            let unknown = KeyValue::new("outcome", CallOutcome::Unknown.as_str());
            self.requests.add(0, &[operation.clone(), unknown]);
        };
        [self.operations.label(operation, start_at_zero), KeyValue::new(key, value)]
    }
}

impl Observer for OtelObserver {
    fn observe(&self, event: &Event<'_>) {
        match *event {
            Event::Called { operation, outcome } => {
                self.requests.add(1, &self.labels(operation, "outcome", outcome.as_str()));
            }
            Event::Executed { operation, ending, duration } => {
                let labels = self.labels(operation, "ending", ending.as_str());
                self.execution_time.record(millis(duration), &labels);
                if ending == EndingKind::Unknown {
                    self.unknown_executions.add(1, &[]);
                }
            }
            Event::LeaseLost { .. } => self.lost_leases.add(1, &[]),
            Event::SaveDeferred { .. } => self.pending_saves.add(1, &[]),
            Event::SaveSettled { recorded, .. } => {
                self.pending_saves.add(-1, &[]);
                self.lost_saves.add((!recorded).into(), &[]);
            }
            Event::SaveRefused { .. } => self.lost_saves.add(1, &[]),
            Event::Reconciled { operation, ending, .. } => {
                self.reconciliations.add(1, &self.labels(operation, "ending", ending.as_str()));
            }
            Event::StoreCalled { call, duration, error } => {
                let labels = [store_operation(call)];
                self.store_calls.add(1, &labels);
                self.store_time.record(millis(duration), &labels);
                if let Some(kind) = error {
                    self.store_errors.add(1, &[error_type(kind), store_operation(call)]);
                }
            }
            Event::LockTried { result, waited } => {
                let labels = [KeyValue::new("result", result.as_str())];
                self.lock_tries.add(1, &labels);
                if result != LockResult::Retried {
                    self.lock_wait.record(millis(waited), &labels);
                }
            }
            Event::LockLost { .. } => self.lost_locks.add(1, &[]),
            _ => {}
        }
    }
}

fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
