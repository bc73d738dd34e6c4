//! What the readers of scopes take from JS, and give to it. Names are in their stored form.

use napi::{Error, Result};
use napi_derive::napi;
use strum::VariantNames;

use crate::core::breaker::State;
use crate::core::budget::Rules;
use crate::state::status::{notes, reading};

#[napi(object)]
pub struct NoteWrite {
    pub name: String,
    #[napi(ts_type = "'description' | 'budget' | 'refusedKeys' | 'pausedKeys'")]
    pub topic: String,
    pub text: String,
    pub keep_ms: f64,
    /// Leaves a note of any other text as it is.
    pub replaces: Option<String>,
    /// Writes nothing if the name holds state of another kind.
    pub kind: Option<String>,
}

impl NoteWrite {
    pub fn checked(self) -> Result<notes::NoteWrite> {
        let Self { name, topic, text, keep_ms, replaces, kind } = self;
        let topic = topic.parse().map_err(|_| Error::from_reason("No such topic"))?;
        let replaces = replaces.map(notes::Replaces::Text).or(kind.map(notes::Replaces::AnyOfKind));
        let replaces = replaces.unwrap_or(notes::Replaces::Any);
        Ok(notes::NoteWrite { name, topic, text, keep_ms, replaces })
    }
}

#[napi(object)]
pub struct Note {
    #[napi(ts_type = "NoteWrite['topic']")]
    pub topic: String,
    pub text: String,
    pub is_expired: bool,
}

#[napi(object)]
pub struct NameReading {
    /// The kind of the limiter or the breaker that has state under the name.
    pub kind: Option<String>,
    #[napi(ts_type = "'closed' | 'open' | 'halfOpen' | 'isolated'")]
    pub circuit_state: Option<String>,
    pub break_left_ms: Option<f64>,
    pub notes: Vec<Note>,
}

impl From<reading::NameReading> for NameReading {
    fn from(reading::NameReading { kind, circuit, notes }: reading::NameReading) -> Self {
        let note = |notes::Note { topic, text, is_expired }| Note {
            topic: <&str>::from(topic).into(),
            text,
            is_expired,
        };
        Self {
            kind,
            circuit_state: circuit.as_ref().map(|it| State::VARIANTS[it.state as usize].into()),
            break_left_ms: circuit.and_then(|it| it.break_left_ms),
            notes: notes.into_iter().map(note).collect(),
        }
    }
}

#[napi(object)]
pub struct BudgetSettings {
    pub ratio: f64,
    pub min_per_second: f64,
    pub window_ms: f64,
}

impl From<BudgetSettings> for Rules {
    fn from(settings: BudgetSettings) -> Self {
        Self::new(settings.ratio, settings.min_per_second, settings.window_ms)
    }
}

#[napi(object)]
pub struct BudgetReading {
    pub allowed: f64,
    pub retries: f64,
}

impl From<reading::BudgetReading> for BudgetReading {
    fn from(reading::BudgetReading { allowed, retries }: reading::BudgetReading) -> Self {
        Self { allowed, retries }
    }
}
