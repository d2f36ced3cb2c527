//! The stack that expressions are compiled on.
//!
//! The parser takes up to 100 KiB of stack for one token, so even a short expression can overflow
//! a caller's. Each is therefore compiled on a thread with a deep stack, and those of one plan
//! share that thread.

use std::cell::Cell;
use std::{io, thread};

use super::Result;

/// Holds the deepest tree that the parser's limits allow. Only the touched pages cost memory.
const STACK_BYTES: usize = 256 << 20;

thread_local! {
    static IS_DEEP: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, which compiles one expression. A panic in it becomes an error.
pub fn compile<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    match on_deep_stack(|| crate::panic::catch(work)) {
        Ok(Ok(compiled)) => compiled,
        Ok(Err(_)) => Err("the expression could not be compiled".to_owned()),
        Err(error) => Err(format!("cannot start a thread to compile on: {error}")),
    }
}

/// Runs `work` so that the expressions which it compiles start no threads of their own.
pub fn sharing_stack<T: Send>(work: impl Fn() -> T + Sync) -> T {
    // If no thread starts, each expression tries again, and reports that at its own field.
    on_deep_stack(&work).unwrap_or_else(|_| work())
}

fn on_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> io::Result<T> {
    if IS_DEEP.get() {
        return Ok(work());
    }
    thread::scope(|scope| {
        let deep = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || {
            IS_DEEP.set(true);
            work()
        })?;
        match deep.join() {
            Ok(outcome) => Ok(outcome),
            Err(panic) => std::panic::resume_unwind(panic),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_share_a_thread_that_outlasts_a_panic() {
        let compiled_on = || compile(|| Ok(thread::current().id())).unwrap();
        assert_ne!(compiled_on(), thread::current().id());
        let shared = sharing_stack(|| {
            assert!(compile::<()>(|| panic!("on purpose")).is_err());
            assert_eq!(compiled_on(), thread::current().id());
            thread::current().id()
        });
        assert_ne!(shared, thread::current().id());
    }
}
