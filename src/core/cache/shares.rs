//! How a cache's capacity is divided between its window and its main area.
//!
//! A slot should belong to the side where it earns more hits. So a hit among the window's last
//! slots grows the window, and a hit among the main area's last slots shrinks it, each in inverse
//! proportion to the number of those slots. The size settles where both earn the same. Caffeine
//! instead tries a size and compares hit rates, which takes one long sample for each step.

/// The bounds leave each side enough slots to show that it should grow again.
const MIN_WINDOW_SHARE: f64 = 0.01;
const MAX_WINDOW_SHARE: f64 = 0.98;

/// The share of the main area that is protected.
const PROTECTED_SHARE: f64 = 0.8;

/// The share of the capacity that changes sides when each observed slot has had one hit. A higher
/// rate follows a change of workload sooner, and wanders more under a steady one.
const LEARNING_RATE: f64 = 0.1;

pub struct Shares {
    capacity: u32,
    /// Keeps the fractions of a slot that `window` drops.
    exact_window: f64,
    window: u32,
    protected: u32,
}

impl Shares {
    pub fn new(capacity: u32) -> Self {
        let mut shares = Self { capacity, exact_window: 0.0, window: 0, protected: 0 };
        shares.shift(0.0);
        shares
    }

    /// At least 1.
    pub fn window(&self) -> u32 {
        self.window
    }

    pub fn protected(&self) -> u32 {
        self.protected
    }

    /// Counts a hit that one of `slots` slots of the window has earned, or would have.
    pub fn favour_window(&mut self, slots: f64) {
        self.shift(LEARNING_RATE / slots);
    }

    /// Counts a hit that one of `slots` slots of the main area has earned.
    pub fn favour_main(&mut self, slots: f64) {
        self.shift(-LEARNING_RATE / slots);
    }

    fn shift(&mut self, share: f64) {
        let capacity = f64::from(self.capacity);
        // A window needs two slots to have a tail.
        let least = (capacity * MIN_WINDOW_SHARE).max(2.0);
        let most = (capacity * MAX_WINDOW_SHARE).max(1.0);
        self.exact_window = (self.exact_window + share * capacity).max(least).min(most);
        self.window = self.exact_window as u32;
        self.protected = (f64::from(self.capacity - self.window) * PROTECTED_SHARE) as u32;
    }
}
