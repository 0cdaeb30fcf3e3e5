//! The policy file.

use std::{fs::File, io::Read, path::Path, sync::Arc};

use sha2::{Digest, Sha256};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use crate::{LOOPBACK, Right, pattern::Pattern, rate::Rate, right::Rights};

const MAX_FILE_BYTES: u64 = 4 << 20;
const FIELDS: [&str; 5] = ["who", "allow", "keys", "rate", "burst"];
const SHAPE: &str = "a policy is one list, grants = [{ who = ..., allow = ... }, ...]";

/// Grants, in order. What none of them allows is denied.
#[derive(Debug)]
pub struct Policy {
    pub(crate) grants: Vec<Arc<Grant>>,
    /// Whether it stands in for a file.
    pub(crate) built_in: bool,
    /// The SHA-256 of its text, in hex.
    digest: String,
}

#[derive(Debug)]
pub(crate) struct Grant {
    pub(crate) who: Vec<Pattern>,
    pub(crate) rights: Rights,
    pub(crate) keys: Vec<Pattern>,
    pub(crate) rate: Option<Rate>,
}

/// A problem, and the offset at which it is.
type Problem = (usize, String);
type Value<'a> = Spanned<DeValue<'a>>;

impl Policy {
    /// Every right, for whoever is on this host.
    pub fn open() -> Self {
        Self::built_in(r#"{ who = ["loopback", "uid:*"], allow = "*", keys = "*" }"#)
    }

    /// What holds without a file. Callers on this host may use keys of their own, and the user
    /// `uid`, who runs the server and so can read its files, may use the stored ones too.
    pub fn local(uid: u32) -> Self {
        Self::built_in(&format!(
            r#"{{ who = ["loopback", "uid:*"], allow = ["raw.*", "board.view"] }},
               {{ who = "uid:{uid}", allow = ["key.*", "board.*"], keys = "*" }}"#
        ))
    }

    fn built_in(grants: &str) -> Self {
        Self {
            built_in: true,
            ..Self::parse(&format!("grants = [{grants}]")).expect("it is tested")
        }
    }

    /// The SHA-256 of its text, as `sha256sum` prints it.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// Reads a file. An error names it, and the line.
    pub fn read(path: &Path) -> Result<Self, String> {
        let (name, mut text) = (path.display(), String::new());
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text))
            .map_err(|error| format!("{name}: {error}"))?;
        if text.len() as u64 > MAX_FILE_BYTES {
            return Err(format!("{name}: a policy has at most 4 MiB"));
        }
        Self::parse(&text).map_err(|problem| format!("{name}:{problem}"))
    }

    /// Reads a policy's text. An error begins with the line's number.
    pub fn parse(text: &str) -> Result<Self, String> {
        let digest = base16ct::lower::encode_string(&Sha256::digest(text));
        let text = text.trim_start_matches('\u{feff}');
        let grants = grants(text).map_err(|(offset, problem)| {
            let breaks = text.bytes().take(offset).filter(|&byte| byte == b'\n');
            format!("{}: {problem}", breaks.count() + 1)
        })?;
        Ok(Self {
            grants,
            built_in: false,
            digest,
        })
    }
}

fn grants(text: &str) -> Result<Vec<Arc<Grant>>, Problem> {
    let table = DeTable::parse(text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        (offset, error.message().to_owned())
    })?;
    let mut found = None;
    for (name, value) in table.get_ref() {
        // The list's closing bracket proves that the file is whole. Tables have no such end: cut
        // short, they would still parse, less some grants or a rate limit.
        let before = text[..name.span().start].trim_end_matches([' ', '\t']);
        found = match value.get_ref() {
            DeValue::Array(items) if name.get_ref() == "grants" && !before.ends_with('[') => {
                Some(items)
            }
            _ => return Err((name.span().start, SHAPE.into())),
        };
    }
    let items = found.ok_or((0, SHAPE.into()))?;
    items.iter().map(|item| grant(item).map(Arc::new)).collect()
}

fn grant(item: &Value<'_>) -> Result<Grant, Problem> {
    let here = |problem: &str| (item.span().start, problem.to_owned());
    let table = item.get_ref().as_table().ok_or_else(|| here(SHAPE))?;
    let (mut who, mut rights, mut keys) = (Vec::new(), Vec::new(), Vec::new());
    let (mut rate, mut burst) = (None, None);
    for (name, value) in table {
        match &**name.get_ref() {
            "who" => each(value, identity).map(|found| who = found),
            "allow" => each(value, named_rights).map(|found| rights = found.concat()),
            "keys" => each(value, key_pattern).map(|found| keys = found),
            "rate" => number(value, 0.001, 1e7).map(|found| rate = Some(found)),
            "burst" => number(value, 1.0, 1e7).map(|found| burst = Some(found)),
            other => Err(format!("unknown field; {}", advice(other, FIELDS))),
        }
        .map_err(|problem| {
            let field = name.get_ref().escape_debug();
            (name.span().start, format!("{field}: {problem}"))
        })?;
    }
    let on_keys = rights.iter().find(|right| right.is_on_keys());
    match (on_keys, keys.is_empty()) {
        _ if who.is_empty() || rights.is_empty() => Err(here("a grant needs `who` and `allow`")),
        _ if burst.is_some() && rate.is_none() => Err(here("`burst` goes with `rate`")),
        (Some(right), true) => Err(here(&format!(
            "{} needs `keys`, such as [\"web/*\"], or \"*\" for all",
            right.name()
        ))),
        (None, false) => Err(here("`keys` goes with rights that begin with `key.`")),
        _ => Ok(Grant {
            who,
            rights: rights.into_iter().collect(),
            keys,
            rate: rate.map(|per_second: f64| Rate {
                per_second,
                burst: burst.unwrap_or(per_second).ceil() as u64,
            }),
        }),
    }
}

/// Reads a string, or each of a list of them.
fn each<T>(value: &Value<'_>, read: fn(&str) -> Result<T, String>) -> Result<Vec<T>, String> {
    let one = |value: &Value<'_>| match value.get_ref().as_str() {
        Some(text) => read(text.trim()),
        None => Err("expected a string, or a list of them".into()),
    };
    match value.get_ref() {
        DeValue::Array(items) => items.iter().map(one).collect(),
        _ => Ok(vec![one(value)?]),
    }
}

fn number(value: &Value<'_>, least: f64, most: f64) -> Result<f64, String> {
    let text = match value.get_ref() {
        DeValue::Integer(number) if number.radix() == 10 => number.as_str(),
        DeValue::Float(number) => number.as_str(),
        _ => "",
    };
    let number = text.parse().ok();
    (number.filter(|number| (least..=most).contains(number)))
        .ok_or_else(|| format!("expected a number from {least} to {most}"))
}

/// A `*` may stand only where it cannot widen the authority that a name belongs to.
fn identity(text: &str) -> Result<Pattern, String> {
    let lower = text.to_ascii_lowercase();
    let (kind, name) = lower.split_once(':').unwrap_or((&lower, ""));
    let plain = |part: &str| !part.is_empty() && !part.contains('*');
    let (fits, expected) = match kind {
        LOOPBACK if name.is_empty() => return Ok(Pattern::new(LOOPBACK)),
        "uri" => (
            plain(name.strip_suffix("/*").unwrap_or(name)),
            "a URI, which may end in /*",
        ),
        "dns" => (
            plain(name.strip_prefix("*.").unwrap_or(name)),
            "a DNS name, which may begin with *.",
        ),
        "token" => (
            plain(
                [":*", "/*"]
                    .iter()
                    .find_map(|end| name.strip_suffix(end))
                    .unwrap_or(name),
            ),
            "a token's subject, which may end in :* or /*",
        ),
        "uid" => (
            name.parse().is_ok_and(|uid: u32| uid.to_string() == name),
            "a user's number, as `id -u` prints it",
        ),
        _ => {
            return Err(format!(
                "expected uri:URI, dns:NAME, token:SUBJECT, uid:NUMBER or loopback, got {text:?}"
            ));
        }
    };
    match kind {
        _ if !fits && name != "*" => Err(format!("expected {kind}: and {expected}, got {text:?}")),
        // Letter case counts in a URI and in a subject.
        "uri" | "token" => Ok(Pattern::new(&format!("{kind}{}", &text[kind.len()..]))),
        _ => Ok(Pattern::new(&lower)),
    }
}

fn key_pattern(text: &str) -> Result<Pattern, String> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-/*".contains(&byte);
    if text.is_empty() || !text.bytes().all(allowed) {
        return Err(format!(
            "expected letters, digits, . _ - / and the wildcard *, got {text:?}"
        ));
    }
    Ok(Pattern::new(text))
}

fn named_rights(text: &str) -> Result<Vec<Right>, String> {
    let pattern = Pattern::new(&text.to_ascii_lowercase());
    let mut rights = Right::ALL.to_vec();
    rights.retain(|right| pattern.matches(right.name()));
    if rights.is_empty() {
        let names = Right::ALL.iter().map(|right| right.name());
        return Err(format!("unknown right {text:?}; {}", advice(text, names)));
    }
    Ok(rights)
}

fn advice(wrong: &str, known: impl IntoIterator<Item = &'static str>) -> String {
    let likeness = |name: &str| strsim::normalized_damerau_levenshtein(wrong, name);
    let known = Vec::from_iter(known);
    match known
        .iter()
        .filter(|name| likeness(name) >= 0.7)
        .collect::<Vec<_>>()[..]
    {
        [near] => format!("did you mean {near}?"),
        _ => format!("expected one of {}", known.join(", ")),
    }
}
