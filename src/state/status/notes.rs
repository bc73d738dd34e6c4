//! Notes are texts that belong to a name, and that no decision reads. JS gives them their meaning.

use strum::{EnumString, IntoStaticStr, VariantArray};

/// A name has at most one note on each topic. The topics' names are stored.
#[derive(Clone, Copy, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "camelCase")]
pub enum Topic {
    /// The kind and settings of a limiter or a breaker.
    Description,
    /// The settings of a retry budget, which may have the name of a limiter or a breaker.
    Budget,
    RefusedKeys,
    PausedKeys,
}

pub struct Note {
    pub topic: Topic,
    pub text: String,
    /// Redis deletes an expired note, while a table keeps it until the room is needed.
    pub is_expired: bool,
}

pub struct NoteWrite {
    pub name: String,
    pub topic: Topic,
    pub text: String,
    /// May be infinite.
    pub keep_ms: f64,
    pub replaces: Replaces,
}

/// The stored note that a write replaces. A write always takes place if there is none.
pub enum Replaces {
    Any,
    /// Any note, unless the name holds state of another kind than this.
    AnyOfKind(String),
    Text(String),
}

impl Replaces {
    /// For a scope in memory. It need not check the kind, since it has refused a name of another kind
    /// before any note is written.
    pub fn allows(&self, found: Option<&str>) -> bool {
        !matches!((self, found), (Self::Text(text), Some(found)) if text != found)
    }
}
