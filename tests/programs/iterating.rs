// Loops whose conditions are in inlined iterators.
use std::hint::black_box;

struct Countdown(u64);

impl Iterator for Countdown {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        if self.0 == 0 {
            return None;
        }
        self.0 -= 1;
        Some(self.0)
    }
}

#[inline(never)]
fn over_range(count: u64) -> u64 {
    let mut total = 0u64;
    // loop: over_range
    for i in 0..count {
        total = black_box(total ^ i).wrapping_mul(31);
    }
    total
}

#[inline(never)]
fn over_own_iterator(count: u64) -> u64 {
    let mut total = 0u64;
    // loop: over_own_iterator
    for i in Countdown(count) {
        total = black_box(total ^ i).wrapping_mul(33);
    }
    total
}

#[inline(never)]
fn over_adapters(count: u64) -> u64 {
    // loop: over_adapters
    (0..count).map(|i| black_box(i) / 3).fold(0, |a, b| a ^ b)
}

fn main() {
    let count = black_box(60_000_000);
    black_box(over_range(count) ^ over_own_iterator(count) ^ over_adapters(count));
}
