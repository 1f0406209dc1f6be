//! Counts each thread's heap use. A query has a thread to itself, so this is its memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static HELD: Cell<isize> = const { Cell::new(0) };
}

pub fn reset() {
    HELD.set(0);
}

/// The bytes that this thread has allocated and not freed since [`reset`].
pub fn held_by_this_thread() -> usize {
    usize::try_from(HELD.get()).unwrap_or(0)
}

fn record(added: usize, removed: usize) {
    HELD.set(HELD.get().wrapping_add_unsigned(added).wrapping_sub_unsigned(removed));
}

struct Metered;

#[global_allocator]
static ALLOCATOR: Metered = Metered;

// SAFETY: every call goes unchanged to the system allocator. The counter has a constant
// initialiser and no destructor, so using it neither allocates nor panics.
unsafe impl GlobalAlloc for Metered {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        record(layout.size(), 0);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        record(0, layout.size());
        unsafe { System.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        record(size, layout.size());
        unsafe { System.realloc(pointer, layout, size) }
    }
}
