//! Editing JSON of any shape. Indexing would panic on a value that is not a map.

use serde::Deserialize;
use serde_json::{Value, json};

/// A value as JSON text, which takes a twentieth of the room. A preset may have a write waiting for every cluster.
#[derive(Clone, Debug)]
pub struct Encoded(Box<str>);

impl Encoded {
    /// The text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The value itself.
    pub fn decode(&self) -> Value {
        let mut text = serde_json::Deserializer::from_str(&self.0);
        // The text was written from a value, so only the limit on depth could keep it from decoding.
        text.disable_recursion_limit();
        Value::deserialize(&mut text).unwrap_or_default()
    }
}

impl From<Value> for Encoded {
    fn from(value: Value) -> Self {
        Self(value.to_string().into())
    }
}

/// Sets the value at a pointer whose segments need no escaping, and makes the maps on the way to it.
pub fn set(object: &mut Value, pointer: &str, value: &Value) {
    let slot = pointer.split('/').skip(1).fold(object, |parent, name| {
        if !parent.is_object() {
            *parent = json!({});
        }
        &mut parent[name]
    });
    slot.clone_from(value);
}

/// The items of an array. Anything else has none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The text of a string. Anything else is empty.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The JSON pointer to a key of the map at `parent`.
pub fn child_pointer(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}
