//! The shape of every built-in tool's success and failure.

use std::fmt;

use rmcp::model::{CallToolResponse, CallToolResult, ContentBlock, ErrorData, JsonObject};
use serde::Serialize;
use serde_json::Value;

/// What a tool's own code returns; [`respond`] turns it into the reply.
pub type ToolResult = Result<CallToolResult, ToolError>;

/// A success whose text is its `structuredContent` as compact JSON.
pub fn success(data: &impl Serialize) -> ToolResult {
    let data = to_value(data)?;
    Ok(structured(data.to_string(), data))
}

/// A success whose text shows the data in another form, such as a Markdown table.
pub fn success_with_text(text: impl Into<String>, data: &impl Serialize) -> ToolResult {
    Ok(structured(text.into(), to_value(data)?))
}

fn to_value(data: &impl Serialize) -> Result<Value, ToolError> {
    serde_json::to_value(data)
        .map_err(|error| ToolError::internal(format!("The result is not valid JSON: {error}")))
}

fn structured(text: String, data: Value) -> CallToolResult {
    let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
    result.structured_content = Some(data);
    result
}

/// The reply to `tools/call`. A failure is an `isError` result, so that the model gets to read it.
pub fn respond(result: ToolResult) -> CallToolResponse {
    result.unwrap_or_else(CallToolResult::from).into()
}

/// The protocol error for a tool that the server does not have.
pub fn unknown_tool(name: &str) -> ErrorData {
    let name = shorten(name);
    ErrorData::invalid_params(format!("Unknown tool `{name}`; tools/list names them all."), None)
}

/// Cuts the middle out of long text that quotes a caller's input.
pub(crate) fn shorten(text: &str) -> String {
    const KEPT_AT_EACH_END: usize = 300;
    if text.len() <= 2 * KEPT_AT_EACH_END {
        return text.to_owned();
    }
    let head = text.floor_char_boundary(KEPT_AT_EACH_END);
    let tail = text.ceil_char_boundary(text.len() - KEPT_AT_EACH_END);
    format!("{}…{}", &text[..head], &text[tail..])
}

/// A failure that a model can act on: `{"error": CODE, "message": …, "hint": …}`.
#[derive(Debug, Clone, PartialEq)]
pub struct ToolError {
    /// Stable and in snake case, for programs.
    pub code: &'static str,
    /// What went wrong.
    pub message: String,
    /// What to do about it.
    pub hint: String,
    extra: Vec<(&'static str, Value)>,
}

impl ToolError {
    pub fn new(code: &'static str, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: hint.into(), extra: Vec::new() }
    }

    /// A `validation_failed` error that names the argument, in its message and as `field`.
    pub fn invalid(field: &str, problem: impl fmt::Display, hint: impl Into<String>) -> Self {
        let (field, problem) = (shorten(field), shorten(&problem.to_string()));
        Self::new("validation_failed", format!("Invalid argument `{field}`: {problem}"), hint)
            .with("field", field)
    }

    /// An `internal_error`: a fault of the server, not of the call.
    pub fn internal(message: impl fmt::Display) -> Self {
        let hint = "Try again. If it keeps failing, `mcpvisor logs` has the details.";
        Self::new("internal_error", message.to_string(), hint)
    }

    /// Adds a field beside the usual three.
    #[must_use]
    pub fn with(mut self, field: &'static str, value: impl Into<Value>) -> Self {
        self.extra.push((field, value.into()));
        self
    }

    pub fn to_json(&self) -> Value {
        let mut fields = JsonObject::new();
        fields.insert("error".into(), self.code.into());
        fields.insert("message".into(), self.message.as_str().into());
        fields.insert("hint".into(), self.hint.as_str().into());
        fields.extend(self.extra.iter().map(|(name, value)| ((*name).into(), value.clone())));
        fields.into()
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for ToolError {}

impl From<ToolError> for CallToolResult {
    /// Text only: the TypeScript SDK 1.x checks any `structuredContent` against the tool's
    /// `outputSchema`, even on a failure, and would throw in place of showing the error.
    fn from(error: ToolError) -> Self {
        Self::error(vec![ContentBlock::text(error.to_json().to_string())])
    }
}
