//! A chart's values, as unmoor keeps them in memory.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

const EMPTY: &str = "{}";

/// Values as JSON text, which takes a twentieth of the room of their decoded form. Equal values share one text, because
/// a preset gives the same to every cluster, and each HelmRelease repeats its Plugin's.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct RawValues(Option<Arc<Text>>);

#[derive(PartialEq, Eq)]
struct Text {
    hash: u64,
    json: Box<str>,
}

/// The texts that are in use, by their hashes.
fn texts() -> MutexGuard<'static, BTreeMap<u64, Weak<Text>>> {
    static TEXTS: Mutex<BTreeMap<u64, Weak<Text>>> = Mutex::new(BTreeMap::new());
    TEXTS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Drop for Text {
    fn drop(&mut self) {
        let mut texts = texts();
        if texts.get(&self.hash).is_some_and(|text| text.strong_count() == 0) {
            texts.remove(&self.hash);
        }
    }
}

impl RawValues {
    /// Whether no value is set.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The values themselves.
    pub fn decode(&self) -> Map<String, Value> {
        // The text was written from a map, so it decodes.
        parse(self.text()).unwrap_or_default()
    }

    /// The values after an edit of the top-level keys that `is_edited` picks. The others stay undecoded.
    pub fn edit(
        &self,
        is_edited: impl Fn(&str) -> bool,
        edit: impl FnOnce(&mut Map<String, Value>),
    ) -> serde_json::Result<Self> {
        let mut fields: BTreeMap<String, Box<RawValue>> = parse(self.text())?;
        let picked = fields.extract_if(.., |key, _| is_edited(key));
        let mut edited =
            picked.map(|(key, raw)| Ok((key, parse(raw.get())?))).collect::<serde_json::Result<_>>()?;
        edit(&mut edited);
        for (key, mut value) in edited {
            value.sort_all_objects();
            fields.insert(key, to_raw_value(&value)?);
        }
        serde_json::to_string(&fields).map(Self::share)
    }

    fn text(&self) -> &str {
        self.0.as_ref().map_or(EMPTY, |text| &text.json)
    }

    /// `json` is a map with sorted keys, so that equal values have equal texts.
    fn share(json: String) -> Self {
        if json == EMPTY {
            return Self(None);
        }
        let mut hasher = DefaultHasher::new();
        json.hash(&mut hasher);
        let hash = hasher.finish();
        let known = texts().get(&hash).and_then(Weak::upgrade);
        Self(Some(known.filter(|known| *known.json == json).unwrap_or_else(|| {
            let text = Arc::new(Text { hash, json: json.as_str().into() });
            texts().insert(hash, Arc::downgrade(&text));
            text
        })))
    }
}

/// The text was written from a value in memory, so its depth needs no limit.
fn parse<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    let mut text = serde_json::Deserializer::from_str(text);
    text.disable_recursion_limit();
    T::deserialize(&mut text)
}

impl From<Map<String, Value>> for RawValues {
    fn from(values: Map<String, Value>) -> Self {
        let mut values = Value::Object(values);
        values.sort_all_objects();
        Self::share(values.to_string())
    }
}

/// Values may be secret, so they are not shown.
impl fmt::Debug for RawValues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RawValues").finish_non_exhaustive()
    }
}

impl Serialize for RawValues {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.decode().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RawValues {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Map::deserialize(deserializer).map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn raw(values: &Value) -> RawValues {
        RawValues::deserialize(values).unwrap()
    }

    #[test]
    fn values_come_back_as_they_were() {
        let deep = (0..200).fold(json!(1), |inner, _| json!({ "a": inner }));
        for values in [json!({}), json!({ "a": null, "b": [1.0, 1, 0.1, u64::MAX, "\u{0}é"], "c": {} }), deep]
        {
            assert_eq!(json!(raw(&values)), values);
        }
    }

    #[test]
    fn an_edit_gives_the_text_that_the_whole_result_would() {
        let edit = |picked: &mut Map<String, Value>| {
            assert_eq!(json!(picked), json!({ "m": { "b": 1 } }));
            picked["m"]["a"] = json!(null);
            picked.insert("\"é".to_owned(), json!(0.5));
        };
        let edited = raw(&json!({ "z": [1.0], "m": { "b": 1 }, "a": "\n" })).edit(|key| key == "m", edit);
        assert_eq!(
            edited.unwrap(),
            raw(&json!({ "z": [1.0], "m": { "a": null, "b": 1 }, "a": "\n", "\"é": 0.5 }))
        );
    }

    #[test]
    fn equal_values_share_one_text_until_the_last_is_dropped() {
        let [first, second, other] = [1, 1, 2].map(|it| raw(&json!({ "shared": it })).0.unwrap());
        assert!(Arc::ptr_eq(&first, &second) && !Arc::ptr_eq(&first, &other));
        let hash = first.hash;
        drop(first);
        assert!(texts().contains_key(&hash));
        drop(second);
        assert!(!texts().contains_key(&hash));
    }
}
