//! The clocks that scopes hand to the cores, in milliseconds.

/// The machine's monotonic clock, which every process reads alike. It restarts at boot.
#[cfg(unix)]
#[inline]
pub fn host_now() -> f64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    time.tv_sec as f64 * 1e3 + time.tv_nsec as f64 * 1e-6
}
