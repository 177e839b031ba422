//! Times of things that have no peer.

use std::time::{Duration, Instant};

const SAMPLES: usize = 9;
const SAMPLE_TIME: Duration = Duration::from_millis(20);

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median time of `work`, in microseconds. It is given a number that never repeats.
pub async fn micros(mut work: impl AsyncFnMut(u64)) -> f64 {
    let (mut done, mut batch, mut samples) = (0, 1, Vec::new());
    while samples.len() < SAMPLES {
        let started = Instant::now();
        for number in done..done + batch {
            work(number).await;
        }
        done += batch;
        match started.elapsed() {
            took if took < SAMPLE_TIME && samples.is_empty() => batch *= 2,
            took => samples.push(took.as_secs_f64() * 1e6 / batch as f64),
        }
    }
    median(samples)
}
