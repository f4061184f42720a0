//! Rewrites a source file so that each function has one copy of its body for each of its mutants.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::ops::{Range, RangeInclusive};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

/// The variable that holds the number of the mutant to turn on.
pub const VARIABLE: &str = "MUTANT";
/// A rewritten function prints this and its number the first time that it runs.
pub const REACHED: &str = "reached the function ";

#[derive(Deserialize)]
pub struct Mutant {
    pub name: String,
    pub file: String,
    function: Option<Function>,
    span: Span,
    replacement: String,
}

#[derive(Deserialize)]
struct Function {
    span: Span,
}

#[derive(Deserialize)]
struct Span {
    start: Position,
    end: Position,
}

/// Both count from 1, and a column is a character.
#[derive(Deserialize)]
struct Position {
    line: usize,
    column: usize,
}

/// Where a mutant is in the rewritten file.
pub struct Arm {
    pub mutant: usize,
    /// A function has the number of its first mutant.
    pub function: usize,
    pub lines: RangeInclusive<usize>,
}

impl Span {
    fn bytes(&self, text: &str) -> Range<usize> {
        let offset = |Position { line, column }: &Position| {
            let start: usize = text.split_inclusive('\n').take(line - 1).map(str::len).sum();
            start + text[start..].chars().take(column - 1).map(char::len_utf8).sum::<usize>()
        };
        offset(&self.start)..offset(&self.end)
    }
}

/// The static that each rewritten function reads, to be added to the root of its crate.
pub fn switch() -> String {
    format!(
        "static MUTANT: std::sync::LazyLock<Option<usize>> = \
         std::sync::LazyLock::new(|| std::env::var({VARIABLE:?}).ok()?.parse().ok());\n"
    )
}

/// Returns the rewritten text. `mutants` are those of this file, by their numbers.
pub fn rewrite(
    text: &str,
    mutants: &BTreeMap<usize, &Mutant>,
    unviable: &BTreeSet<usize>,
) -> Result<(String, Vec<Arm>)> {
    let mut functions = Vec::new();
    for Mutant { name, function, .. } in mutants.values() {
        let function = function.as_ref().with_context(|| format!("{name} is outside a function"))?;
        functions.push(function.span.bytes(text));
    }
    functions.sort_by_key(|function| function.start);
    // A nested function is copied with the one around it.
    functions.dedup_by(|next, outer| outer.contains(&next.start));

    let (mut rewritten, mut arms, mut done) = (String::new(), Vec::new(), 0);
    for Range { start, end } in functions {
        let body =
            start + body_offset(&text[start..end]).context("a function is not formatted by rustfmt")?;
        let signature = &text[start..body];
        let result = signature.rsplit_once(") -> ").map_or("", |(_, result)| result);
        // Each copy would give an `impl Trait` a type of its own.
        let is_iterator = result.starts_with("impl Iterator");
        ensure!(is_iterator || !result.contains("impl "), "cannot copy the body of {signature}");
        let unified = |body: &str| match is_iterator {
            true => format!("Box::new({body}) as Box<dyn Iterator<Item = _>>"),
            false => body.to_owned(),
        };
        let own = mutants.iter().map(|(&number, mutant)| (number, mutant, mutant.span.bytes(text)));
        let own: Vec<_> = own.filter(|(.., span)| (body..end).contains(&span.start)).collect();
        let (function, ..) =
            *own.first().with_context(|| format!("{signature} has no mutant in its body"))?;
        writeln!(
            rewritten,
            "{}{}{{ static ONCE: std::sync::Once = std::sync::Once::new(); \
             ONCE.call_once(|| eprintln!(\"\\n{REACHED}{function}\")); match *crate::MUTANT {{",
            &text[done..start],
            signature.replace("const fn", "fn"),
        )?;
        for (mutant, Mutant { replacement, .. }, span) in own {
            if !unviable.contains(&mutant) {
                let first = rewritten.lines().count() + 1;
                let copy = format!("{}{replacement} {}", &text[body..span.start], &text[span.end..end]);
                writeln!(rewritten, "Some({mutant}) => return {},", unified(&copy))?;
                arms.push(Arm { mutant, function, lines: first..=rewritten.lines().count() });
            }
        }
        write!(rewritten, "_ => {{}} }}\n{} }}", unified(&text[body..end]))?;
        done = end;
    }
    Ok((rewritten + &text[done..], arms))
}

/// rustfmt ends a signature's last line with the brace that opens the body.
fn body_offset(function: &str) -> Option<usize> {
    let mut end = 0;
    function.split_inclusive('\n').find_map(|line| {
        end += line.len();
        (line.ends_with("{\n") && !line.trim_start().starts_with("//")).then(|| end - "{\n".len())
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_viable_mutant_gets_a_copy_of_the_body_on_the_lines_that_are_returned() {
        let text = "/// Not this {\nconst fn is(a: char) -> bool {\n    'é' == a\n}\n// The end.\n";
        let span = |from: [usize; 2], to: [usize; 2]| json!({ "start": { "line": from[0], "column": from[1] }, "end": { "line": to[0], "column": to[1] } });
        let mutants = [(5, 13, "()"), (9, 11, "!="), (5, 13, "true")].map(|(from, to, replacement)| {
            let mutant = json!({
                "name": "", "file": "", "function": { "span": span([1, 1], [4, 2]) },
                "span": span([3, from], [3, to]), "replacement": replacement,
            });
            serde_json::from_value(mutant).unwrap()
        });
        let (rewritten, arms) = rewrite(text, &(7..).zip(&mutants).collect(), &[7].into()).unwrap();
        let lines: Vec<&str> = rewritten.lines().collect();
        let shown = arms.iter().map(|arm| {
            let words =
                lines[arm.lines.start() - 1..*arm.lines.end()].iter().flat_map(|it| it.split_whitespace());
            (arm.function, words.collect::<Vec<_>>().join(" "))
        });
        assert_eq!(
            shown.collect::<Vec<_>>(),
            [
                (7, "Some(8) => return { 'é' != a },".to_owned()),
                (7, "Some(9) => return { true },".to_owned())
            ]
        );
        assert!(rewritten.starts_with("/// Not this {\nfn is(a: char) -> bool { static ONCE"), "{rewritten}");
        assert!(rewritten.ends_with("_ => {} }\n{\n    'é' == a\n} }\n// The end.\n"), "{rewritten}");
    }
}
