//! Reads the TCK's notation for values into the JSON that the store returns, and compares the two.

use serde_json::{Value, json};

use crate::harness::parse;

pub fn read(text: &str) -> Value {
    let mut reader = Reader(text);
    let value = reader.value();
    assert_eq!(reader.0.trim(), "", "in {text}");
    value
}

struct Reader<'a>(&'a str);

impl<'a> Reader<'a> {
    fn take(&mut self, token: &str) -> bool {
        self.0.trim_start().strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn word(&mut self) -> &'a str {
        let text = self.0.trim_start();
        let end = text.find(|it: char| !it.is_alphanumeric() && !"_.-".contains(it));
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        assert!(!word.is_empty(), "no word at {text}");
        self.0 = rest;
        word
    }

    fn until<T>(&mut self, end: &str, item: impl Fn(&mut Self) -> T) -> Vec<T> {
        let mut items = Vec::new();
        while !self.take(end) {
            items.push(item(self));
            self.take(",");
        }
        items
    }

    fn value(&mut self) -> Value {
        if self.take("'") {
            let (text, rest) = self.0.split_once('\'').unwrap();
            self.0 = rest;
            text.into()
        } else if self.take("(") {
            self.element("label", ")")
        } else if self.0.trim_start().starts_with("[:") {
            self.take("[");
            self.element("type", "]")
        } else if self.take("[") {
            self.until("]", Self::value).into()
        } else if self.take("{") {
            let entry =
                |this: &mut Self| (this.word(), this.take(":").then(|| this.value()).unwrap());
            self.until("}", entry).into_iter().collect()
        } else if self.take("<") {
            self.path()
        } else {
            match self.word() {
                "NaN" => "NaN".into(),
                word => parse(word),
            }
        }
    }

    fn element(&mut self, field: &str, end: &str) -> Value {
        let name = if self.take(":") { self.word() } else { "entity" };
        let properties =
            if self.0.trim_start().starts_with('{') { self.value() } else { json!({}) };
        assert!(self.take(end), "no {end} at {}", self.0);
        json!({field: name, "properties": properties})
    }

    /// A node's place stands in for its key, so that each edge's direction can be told.
    fn path(&mut self) -> Value {
        let (mut nodes, mut edges) = (vec![self.value()], Vec::new());
        while !self.take(">") {
            let is_backward = self.take("<");
            self.take("-");
            let mut edge = self.value();
            self.take(if is_backward { "-" } else { "->" });
            edge["from"] = (nodes.len() - usize::from(!is_backward)).into();
            edges.push(edge);
            nodes.push(self.value());
        }
        for (place, node) in nodes.iter_mut().enumerate() {
            node["key"] = place.into();
        }
        json!({"nodes": nodes, "edges": edges})
    }
}

pub fn spell_row(row: &Value, lists_in_order: bool) -> Vec<String> {
    row.as_array().unwrap().iter().map(|cell| spell(cell, lists_in_order)).collect()
}

/// One spelling for all that the TCK deems the same: it knows no keys, and no order in a map.
fn spell(value: &Value, lists_in_order: bool) -> String {
    let inner = |value| spell(value, lists_in_order);
    match value {
        Value::Number(number) if !number.is_i64() => format!("{:?}", number.as_f64().unwrap()),
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(inner).collect();
            if !lists_in_order {
                items.sort();
            }
            format!("[{}]", items.join(", "))
        }
        Value::Object(fields) if fields.contains_key("properties") => match fields.get("label") {
            Some(label) => format!("({label} {})", inner(&value["properties"])),
            None => format!("[{} {}]", value["type"], inner(&value["properties"])),
        },
        Value::Object(fields) if fields.contains_key("edges") => {
            let nodes = value["nodes"].as_array().unwrap();
            let hops = value["edges"].as_array().unwrap().iter().zip(nodes.windows(2));
            hops.fold(format!("path {}", inner(&nodes[0])), |path, (edge, ends)| {
                let arrow = if edge["from"] == ends[0]["key"] { "->" } else { "<-" };
                format!("{path}{arrow}{}{}", inner(edge), inner(&ends[1]))
            })
        }
        Value::Object(fields) => {
            let mut fields: Vec<_> =
                fields.iter().map(|(name, it)| format!("{name}: {}", inner(it))).collect();
            fields.sort();
            format!("{{{}}}", fields.join(", "))
        }
        other => other.to_string(),
    }
}
