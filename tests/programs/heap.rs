//! Allocates 8,000 bytes that it frees, and 4,000 that it does not.

/// Keeps the compiler from leaving an allocation out.
fn used<T>(items: Vec<T>) -> Vec<T> {
    unsafe { std::ptr::read_volatile(&items.as_ptr()) };
    items
}

#[no_mangle]
#[inline(never)]
fn allocates() {
    drop(used(vec![1u8; 8000]));
    std::mem::forget(used(vec![0u32; 1000]));
}

fn main() {
    allocates();
}
