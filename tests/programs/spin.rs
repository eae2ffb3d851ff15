//! Spins in a generic method of a module.
use std::time::{Duration, Instant};

mod engine {
    pub struct Counter<T>(pub T);

    impl<T: Copy> Counter<T> {
        #[inline(never)]
        pub fn spin(&self) {
            for _ in 0..500_000 {
                unsafe { std::ptr::read_volatile(&self.0) };
            }
        }
    }
}

#[inline(never)]
fn middle() {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(400) {
        engine::Counter(1.5).spin();
    }
}

fn main() {
    middle();
    println!("done");
}
