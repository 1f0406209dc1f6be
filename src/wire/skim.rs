//! Finds the id of a frame that is too large or too broken to parse, in constant memory, so that
//! only its own call fails. Some SDKs write the id last.

use super::frame::MAX_ID;
use super::{Fault, Id, Rejected};

#[derive(Debug, Default)]
pub struct Skimmer {
    depth: usize,
    in_string: bool,
    escaped: bool,
    closed: bool,
    not_an_object: bool,
    /// The text at the top level since the last comma or colon.
    token: Vec<u8>,
    reading_id: bool,
    reading_method: bool,
    method: Option<String>,
    id: Option<Id>,
    ids: usize,
    is_response: bool,
}

impl Skimmer {
    pub fn feed(&mut self, mut bytes: &[u8]) {
        while let Some((&byte, rest)) = bytes.split_first()
            && !self.not_an_object
        {
            bytes = rest;
            self.step(byte);
            if self.in_string && !self.escaped && self.depth > 1 {
                bytes = &bytes[memchr::memchr2(b'"', b'\\', bytes).unwrap_or(bytes.len())..];
            }
        }
    }

    pub fn reject(self, fault: Fault) -> Rejected {
        let is_whole = self.closed && !self.not_an_object;
        Rejected {
            fault,
            id: self.id.filter(|_| is_whole && self.ids == 1),
            is_response: is_whole && self.is_response,
            excerpt: String::new(),
        }
    }

    /// The id and the method, if the frame is a request.
    pub fn request(mut self) -> Option<(Id, String)> {
        let method = self.method.take().filter(|_| !self.is_response)?;
        Some((self.reject(Fault::Params).id?, method))
    }

    fn step(&mut self, byte: u8) {
        if self.in_string {
            self.in_string = self.escaped || byte != b'"';
            self.escaped = !self.escaped && byte == b'\\';
            return self.keep(byte);
        }
        match (byte, self.depth) {
            (b' ' | b'\t' | b'\r' | b'\n', _) => {}
            (b'{', 0) if !self.closed => self.depth = 1,
            (_, 0) => self.not_an_object = true,
            (b':', 1) => {
                self.reading_id = self.token == b"\"id\"";
                self.reading_method = self.token == b"\"method\"";
                self.is_response |= matches!(&self.token[..], b"\"result\"" | b"\"error\"");
                self.token.clear();
            }
            (b',', 1) => self.end_member(),
            (b'}', 1) => {
                self.end_member();
                (self.depth, self.closed) = (0, true);
            }
            (b'{' | b'[', _) => self.depth += 1,
            (b'}' | b']', _) => self.depth -= 1,
            _ => {
                self.in_string = byte == b'"';
                self.keep(byte);
            }
        }
    }

    fn keep(&mut self, byte: u8) {
        if self.depth == 1 && self.token.len() <= MAX_ID {
            self.token.push(byte);
        }
    }

    fn end_member(&mut self) {
        if std::mem::take(&mut self.reading_id) {
            self.id = Id::parse(&self.token);
            self.ids += 1;
        }
        if std::mem::take(&mut self.reading_method) {
            self.method = serde_json::from_slice(&self.token).ok();
        }
        self.token.clear();
    }
}
