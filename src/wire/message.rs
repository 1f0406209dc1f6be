//! A frame on its way out. It holds no line break, and shares large payloads instead of copying.

use bytes::Bytes;

use super::{Id, Object, Outcome};

/// Below this size a copy is cheaper than a further part to write.
const SHARE_FROM: usize = 16 * 1024;

#[derive(Debug, Clone, Default)]
pub struct Message {
    parts: Vec<Bytes>,
    tail: Vec<u8>,
    error_code: Option<i64>,
}

impl Message {
    pub fn request(id: &Id, method: &str, params: &Object) -> Self {
        Self::envelope(Some(id)).call(method, params)
    }

    pub fn notification(method: &str, params: &Object) -> Self {
        Self::envelope(None).call(method, params)
    }

    /// Without an `id`, this answers a frame whose id could not be read.
    pub fn response(id: Option<&Id>, outcome: &Outcome) -> Self {
        let mut message = Self::envelope(id);
        if id.is_none() {
            message.push(b",\"id\":null");
        }
        message.error_code = outcome.as_ref().err().and_then(|error| error.read("code"));
        let (Ok(payload) | Err(payload)) = outcome;
        message.push(if outcome.is_ok() { b",\"result\":" } else { b",\"error\":" });
        payload.write(&mut message);
        message.push(b"}");
        message
    }

    pub fn batch(responses: Vec<Message>) -> Self {
        Self {
            parts: vec![Object::array(responses.into_iter().map(Self::into_bytes))],
            ..Self::default()
        }
    }

    /// The code of an error response, on which an HTTP status may depend.
    pub fn error_code(&self) -> Option<i64> {
        self.error_code
    }

    pub fn size(&self) -> usize {
        self.parts().map(<[u8]>::len).sum()
    }

    /// The pieces that, written in order, make up the frame.
    pub fn parts(&self) -> impl Iterator<Item = &[u8]> {
        self.parts.iter().map(|part| &part[..]).chain([&self.tail[..]])
    }

    pub fn into_vec(self) -> Vec<u8> {
        if self.parts.is_empty() { self.tail } else { self.parts().collect::<Vec<_>>().concat() }
    }

    pub fn into_bytes(self) -> Bytes {
        self.into_vec().into()
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.tail.extend_from_slice(bytes);
    }

    pub(super) fn share(&mut self, bytes: &Bytes) {
        if bytes.len() < SHARE_FROM {
            return self.push(bytes);
        }
        self.parts.push(std::mem::take(&mut self.tail).into());
        self.parts.push(bytes.clone());
    }

    fn envelope(id: Option<&Id>) -> Self {
        let mut message = Self { tail: Vec::with_capacity(256), ..Self::default() };
        message.push(b"{\"jsonrpc\":\"2.0\"");
        if let Some(id) = id {
            message.push(b",\"id\":");
            message.push(id.as_json().as_bytes());
        }
        message
    }

    fn call(mut self, method: &str, params: &Object) -> Self {
        self.push(b",\"method\":");
        // Writing a string into a vector cannot fail.
        let _ = serde_json::to_writer(&mut self.tail, method);
        if !params.is_empty() {
            self.push(b",\"params\":");
            params.write(&mut self);
        }
        self.push(b"}");
        self
    }
}
