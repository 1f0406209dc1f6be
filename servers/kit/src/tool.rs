//! Describes a tool to clients.

use rmcp::model::{Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{input_schema, output_schema};

/// What a call does to the server's data. Clients decide from it whether to ask the user first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// Writes nothing.
    ReadOnly,
    /// Only adds. It is idempotent if a repeat changes nothing more.
    Additive { idempotent: bool },
    /// May overwrite or delete.
    Destructive { idempotent: bool },
}

impl Effect {
    /// All four hints, spelled out because the protocol's defaults assume the worst.
    pub fn annotations(self) -> ToolAnnotations {
        let idempotent = match self {
            Self::ReadOnly => true,
            Self::Additive { idempotent } | Self::Destructive { idempotent } => idempotent,
        };
        ToolAnnotations::new()
            .read_only(self == Self::ReadOnly)
            .destructive(matches!(self, Self::Destructive { .. }))
            .idempotent(idempotent)
            .open_world(false)
    }
}

/// The arguments of a tool that takes none. Any that come are ignored, since some clients send a
/// dummy one.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct NoArguments {}

/// A tool with both schemas, its annotations and a title made from its name.
pub fn tool<Arguments: JsonSchema, Output: JsonSchema>(
    name: &'static str,
    description: &'static str,
    effect: Effect,
) -> Tool {
    let mut title = name.replace('_', " ");
    if let Some(initial) = title.get_mut(..1) {
        initial.make_ascii_uppercase();
    }
    Tool::new(name, description, input_schema::<Arguments>())
        .with_title(title)
        .with_raw_output_schema(output_schema::<Output>())
        .with_annotations(effect.annotations())
}
