//! Names, hashes and messages.

use serde_json::Value;
use sha2::{Digest, Sha256};

/// The SHA-256 of a value, whatever the order of its keys.
pub fn digest(value: &Value) -> String {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    digest_of_bytes(sorted.to_string().as_bytes())
}

/// The SHA-256 of some bytes, in hex.
pub fn digest_of_bytes(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Twelve hex digits. They end up in names and annotations, so the encoding must never change.
pub fn hash(value: &Value) -> String {
    digest(value).chars().take(12).collect()
}

/// Whether it can name a namespace.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && !text.contains('.') && is_dns_subdomain(text)
}

/// Whether it can name an object of most kinds. Kubernetes limits the whole name, and not its parts.
pub fn is_dns_subdomain(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let is_part =
        |part: &str| !part.is_empty() && part.chars().all(allowed) && part.trim_matches('-') == part;
    text.len() <= 253 && text.split('.').all(is_part)
}

/// A valid name of at most `limit` characters that starts like `stem` and ends in `suffix`.
pub fn name(stem: &str, suffix: &str, limit: usize) -> String {
    let stem: String = stem
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' })
        .take(limit.saturating_sub(suffix.len() + 1))
        .collect();
    match stem.trim_matches('-') {
        "" => suffix.to_owned(),
        stem => format!("{stem}-{suffix}"),
    }
}

/// One line of at most `limit` bytes, with nothing that a terminal would act on.
pub fn tidy(text: &str, limit: usize) -> String {
    let words = text.split(|c: char| c.is_control() || c.is_whitespace()).filter(|word| !word.is_empty());
    let mut line = words.collect::<Vec<_>>().join(" ");
    if line.len() > limit {
        line.truncate(line.floor_char_boundary(limit.saturating_sub(3)));
        line.push_str("...");
    }
    line
}

/// The first few items, and a count of the rest.
pub fn some_of<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let named: Vec<String> = items.by_ref().take(5).map(|item| item.as_ref().to_owned()).collect();
    match items.count() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// `word` as one argument of a shell command.
pub fn quoted(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace(char::is_control, "?").replace('\'', r"'\''"))
    }
}
