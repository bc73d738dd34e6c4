//! Reads a scope for an operator, who has constructed nothing in it, and keeps the notes that its
//! names have beside their state. No read creates anything.

pub mod memory;
mod note_table;
pub mod notes;
pub mod reading;
pub mod redis;
