//! A chart's values, as unmoor keeps them in memory.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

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
        let mut text = serde_json::Deserializer::from_str(self.0.as_ref().map_or("{}", |text| &text.json));
        // The text was written from a map, so only the limit on depth could keep it from decoding.
        text.disable_recursion_limit();
        Map::deserialize(&mut text).unwrap_or_default()
    }
}

impl From<Map<String, Value>> for RawValues {
    fn from(values: Map<String, Value>) -> Self {
        if values.is_empty() {
            return Self(None);
        }
        let (mut values, mut hasher) = (Value::Object(values), DefaultHasher::new());
        values.sort_all_objects();
        let json: Box<str> = values.to_string().into();
        json.hash(&mut hasher);
        let hash = hasher.finish();
        let known = texts().get(&hash).and_then(Weak::upgrade);
        Self(Some(known.filter(|known| known.json == json).unwrap_or_else(|| {
            let text = Arc::new(Text { hash, json });
            texts().insert(hash, Arc::downgrade(&text));
            text
        })))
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
