//! Hashers with a secret key, so that nobody can choose keys that collide.

#[cfg(native)]
pub use std::hash::RandomState;

#[cfg(not(native))]
pub use seeded::{RandomState, seed};

/// WebAssembly has no source of randomness, so the standard library's keys are predictable there.
#[cfg(not(native))]
mod seeded {
    use std::cell::Cell;
    use std::hash::BuildHasher;

    use siphasher::sip::SipHasher13;

    thread_local! {
        static KEY: Cell<[u8; 16]> = const { Cell::new([0; 16]) };
    }

    /// Must be called before anything is hashed.
    pub fn seed(key: [u8; 16]) {
        KEY.set(key);
    }

    #[derive(Clone, Default)]
    pub struct RandomState;

    impl RandomState {
        pub fn new() -> Self {
            Self
        }
    }

    impl BuildHasher for RandomState {
        type Hasher = SipHasher13;

        fn build_hasher(&self) -> SipHasher13 {
            SipHasher13::new_with_key(&KEY.get())
        }
    }
}
