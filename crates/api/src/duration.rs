//! Durations in Go's syntax, as Flux writes them.

use std::borrow::Cow;

use jiff::SignedDuration;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A positive duration such as `4m30s`. It keeps its spelling, so that Flux gets what the user wrote.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Duration {
    text: String,
    length: SignedDuration,
}

impl Duration {
    pub(crate) fn preset(text: &str, seconds: i64) -> Self {
        Self { text: text.to_owned(), length: SignedDuration::from_secs(seconds) }
    }

    /// Whether the API server accepts it, by the rule in this type's schema.
    pub fn is_storable(&self) -> bool {
        let is_plain = |number: &str| {
            let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
            whole.len() <= 6
                && [whole, fraction]
                    .iter()
                    .all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit()))
        };
        self.text.len() <= 32
            && self.text.replace("ms", "s").split_terminator(['h', 'm', 's']).all(is_plain)
            && (SignedDuration::from_secs(1)..=SignedDuration::from_hours(8760)).contains(&self.length)
    }

    /// How long it is.
    pub fn get(&self) -> SignedDuration {
        self.length
    }
}

impl TryFrom<String> for Duration {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse::<kube::core::Duration>()
            .ok()
            .filter(|parsed| !parsed.is_negative())
            .and_then(|parsed| SignedDuration::try_from(std::time::Duration::from(parsed)).ok())
            .filter(SignedDuration::is_positive)
            .map(|length| Self { text, length })
            .ok_or_else(|| "not a positive duration such as 90s or 4m30s".to_owned())
    }
}

impl From<Duration> for String {
    fn from(duration: Duration) -> Self {
        duration.text
    }
}

impl JsonSchema for Duration {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    // The upper bound also keeps out values that overflow in Flux and stop it decoding its list.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "maxLength": 32,
            "x-kubernetes-validations": [{
                "rule": "self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$') \
                         && duration(self) >= duration('1s') && duration(self) <= duration('8760h')",
                "message": "must be a duration from 1s to 8760h, such as 90s or 4m30s",
            }],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_spelling_and_measures_the_length() {
        for (text, seconds) in [("4m30s", 270), ("90s", 90), ("1.5h", 5400)] {
            let duration = Duration::try_from(text.to_owned()).unwrap();
            assert_eq!(duration.get().as_secs(), seconds);
            assert_eq!(String::from(duration), text);
        }
    }

    #[test]
    fn knows_what_the_api_server_would_refuse() {
        for (text, is_storable) in [
            ("1s", true),
            ("1m500ms", true),
            ("8760h", true),
            ("999ms", false),
            ("8761h", false),
            ("2000000us", false),
            (".5h", false),
        ] {
            assert_eq!(Duration::try_from(text.to_owned()).unwrap().is_storable(), is_storable, "{text}");
        }
    }

    #[test]
    fn refuses_what_is_not_a_positive_duration() {
        for text in ["", "-5s", "0s", "5", "1d", "soon", &format!("1{}h", "0".repeat(400))] {
            assert!(Duration::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
