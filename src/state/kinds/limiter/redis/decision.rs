//! What a limiter in Redis answers.

use super::page::Page;
use crate::core::limiter::{KeyUse, LimitStatus, Served, Shortfall};

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// To a take or a peek.
    Decision(Decision),
    Served(Served),
    Use(KeyUse),
    Page(Page),
    /// To every other operation.
    Done,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    /// `None` if the permits were granted.
    pub refusal: Option<Shortfall>,
    pub statuses: Vec<LimitStatus>,
    pub costs: Vec<f64>,
    /// On the server's clock.
    pub decided_at: f64,
}
