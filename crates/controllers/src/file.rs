//! Reading files as people save them.

use serde_json::Value;

/// The largest kubeconfig, policy file or text of manifests, in bytes.
pub const FILE_LIMIT: usize = 1 << 20;

/// The text of a file that a user has named. The error completes "the file".
pub fn text(bytes: &[u8]) -> Result<String, &'static str> {
    if bytes.len() > FILE_LIMIT {
        return Err("is over 1 MiB; split it");
    }
    decode(bytes).ok_or("is not UTF-8 or UTF-16 text")
}

/// A file's text, as UTF-8 or as the UTF-16 that PowerShell writes.
pub fn decode(bytes: &[u8]) -> Option<String> {
    // A byte order mark overrides UTF-8, and is removed.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed).then(|| text.into_owned())
}

/// The documents of a YAML or JSON text. The error may quote it.
pub fn documents(text: &str) -> Result<Vec<Value>, String> {
    parse(text).map_err(|error| error.without_snippet().to_string())
}

/// Reads scalars as Kubernetes does: `0644` is octal, and `1.0` and `1e3` are whole numbers.
fn parse(text: &str) -> Result<Vec<Value>, Box<serde_saphyr::Error>> {
    let yaml = |_| {
        serde_saphyr::from_multiple_with_options(text, serde_saphyr::options! { legacy_octal_numbers: true })
    };
    let mut documents = serde_json::from_str(text).map(|json| vec![json]).or_else(yaml).map_err(Box::new)?;
    documents.iter_mut().for_each(make_whole_numbers_integers);
    Ok(documents)
}

fn make_whole_numbers_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_whole_numbers_integers),
        Value::Object(fields) => fields.values_mut().for_each(make_whole_numbers_integers),
        // A whole float is displayed without a fraction.
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().and_then(|float| float.to_string().parse::<i64>().ok()) {
                *number = whole.into();
            }
        }
        _ => {}
    }
}

/// The lines of a text from one `---` to the next.
pub struct Part<'a> {
    /// The number of its first line, from 1.
    pub first_line: usize,
    pub text: &'a str,
}

/// Where a text stops being YAML.
pub struct SyntaxError {
    pub line: usize,
    /// The parser's words, which may quote the text.
    pub message: String,
}

/// The parts of a text that have more than comments. Each is parsed by itself, so the parser's limits apply to each.
pub fn parts(text: &str) -> Vec<Part<'_>> {
    let is_boundary = |line: &str| {
        line.strip_prefix("---").is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace))
    };
    let lines: Vec<&str> = text.split_inclusive(if text.contains('\n') { '\n' } else { '\r' }).collect();
    let (mut parts, mut first_line, mut rest) = (Vec::new(), 1, text);
    for chunk in lines.chunk_by(|_, next| !is_boundary(next)) {
        let (text, after) = rest.split_at(chunk.iter().map(|line| line.len()).sum());
        parts.extend(chunk.iter().any(|line| has_content(line)).then_some(Part { first_line, text }));
        (first_line, rest) = (first_line + chunk.len(), after);
    }
    parts
}

fn has_content(line: &str) -> bool {
    !matches!(line.strip_prefix("---").unwrap_or(line).trim_start().chars().next(), None | Some('#' | '%'))
}

impl Part<'_> {
    /// The number of its first line that is no comment.
    pub fn content_line(&self) -> usize {
        self.first_line + self.text.lines().position(has_content).unwrap_or_default()
    }

    /// Its object or, if that is a List, the List's items.
    pub fn objects(&self) -> Result<Vec<Value>, SyntaxError> {
        let documents = parse(self.text).map_err(|error| {
            let line = error.location().and_then(|at| usize::try_from(at.line()).ok()).unwrap_or(1);
            // The parser's own line counts from the start of this part.
            let message = error.without_snippet().to_string();
            let message = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause).to_owned();
            let message =
                message.replace(", set DuplicateKeyPolicy in Options if acceptable", "; is a --- missing?");
            SyntaxError { line: self.first_line + line.saturating_sub(1), message }
        })?;
        let objects = documents.into_iter().flat_map(|mut document| {
            let is_list = document["kind"].as_str().is_none_or(|kind| kind.ends_with("List"));
            match document.get_mut("items") {
                Some(Value::Array(items)) if is_list => std::mem::take(items),
                _ => vec![document],
            }
        });
        Ok(objects.filter(|object| !object.is_null()).collect())
    }
}
