use std::{ops::RangeInclusive, path::PathBuf, time::Duration};

use kempool_algorithms::{Offer, Standing, find};

use crate::Address;

const MAX_ADDRESSES: usize = 256;
const KIB: f64 = 1024.0;
const MIB: f64 = KIB * KIB;
const GIB: f64 = KIB * MIB;
const SIZE_UNITS: [(&str, f64); 5] = [
    ("", 1.0),
    ("B", 1.0),
    ("KiB", KIB),
    ("MiB", MIB),
    ("GiB", GIB),
];

/// A setting's value as written, from any source.
pub(crate) enum Value {
    Text(String),
    List(Vec<String>),
}

impl Value {
    pub(crate) fn text(&self) -> Result<&str, String> {
        match self {
            Self::Text(text) => Ok(text.trim()),
            Self::List(_) => Err("expected one value, got a list".into()),
        }
    }

    /// Empty text means none, so that a later source can undo an earlier one.
    pub(crate) fn optional(&self) -> Result<Option<&str>, String> {
        Ok(Some(self.text()?).filter(|text| !text.is_empty()))
    }

    pub(crate) fn file(&self) -> Result<Option<PathBuf>, String> {
        match self.optional()? {
            Some(text) if text.contains("-----BEGIN") => {
                Err("expected a file's path, got its contents".into())
            }
            path => Ok(path.map(PathBuf::from)),
        }
    }

    pub(crate) fn filled(&self) -> Result<&str, String> {
        match self.text()? {
            "" => Err("expected a value, got nothing".into()),
            text => Ok(text),
        }
    }

    pub(crate) fn one_of(&self, words: &[&'static str]) -> Result<&'static str, String> {
        let text = self.text()?;
        let word = words.iter().find(|word| word.eq_ignore_ascii_case(text));
        word.copied()
            .ok_or_else(|| format!("expected one of {}, got {text:?}", words.join(", ")))
    }

    pub(crate) fn boolean(&self) -> Result<bool, String> {
        Ok(matches!(
            self.one_of(&["true", "false", "1", "0"])?,
            "true" | "1"
        ))
    }

    pub(crate) fn count(&self, range: RangeInclusive<usize>) -> Result<usize, String> {
        let text = self.text()?;
        text.parse()
            .ok()
            .filter(|count| range.contains(count))
            .ok_or_else(|| {
                format!(
                    "expected a whole number from {} to {}, got {text:?}",
                    range.start(),
                    range.end()
                )
            })
    }

    pub(crate) fn size(&self) -> Result<usize, String> {
        let expected = "a size from 1KiB to 1GiB, in bytes or with a unit (KiB, MiB, GiB)";
        Ok(self.quantity(&SIZE_UNITS, KIB..=GIB, expected)? as usize)
    }

    /// `None` stands for `auto`.
    pub(crate) fn memory(&self) -> Result<Option<usize>, String> {
        if self.text()?.eq_ignore_ascii_case("auto") {
            return Ok(None);
        }
        let expected = "auto, or a size from 128MiB to 1024GiB, in bytes or with a unit (MiB, GiB)";
        let bytes = self.quantity(&SIZE_UNITS, 128.0 * MIB..=1024.0 * GIB, expected)?;
        Ok(Some(bytes as usize))
    }

    pub(crate) fn duration(&self) -> Result<Duration, String> {
        let units = [
            ("us", 1.0),
            ("ms", 1e3),
            ("s", 1e6),
            ("m", 60e6),
            ("h", 3600e6),
        ];
        let expected = "a time from 1us to 24h, with its unit (us, ms, s, m, h)";
        Ok(Duration::from_micros(
            self.quantity(&units, 1.0..=86_400e6, expected)?.round() as u64,
        ))
    }

    pub(crate) fn waiting_time(&self) -> Result<Duration, String> {
        const DAY: f64 = 86_400.0;
        let units = [("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", DAY)];
        let expected = "a time from 0s to 365d, with its unit (s, m, h, d)";
        (self.quantity(&units, 0.0..=365.0 * DAY, expected)).map(Duration::from_secs_f64)
    }

    pub(crate) fn share(&self) -> Result<f64, String> {
        let text = self.text()?;
        let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |it| (it, 100.0));
        let share = number.trim().parse().map(|number: f64| number / whole).ok();
        share
            .filter(|share| (0.0..=1.0).contains(share))
            .ok_or_else(|| format!("expected a share from 0% to 100%, or 0 to 1, got {text:?}"))
    }

    fn quantity(
        &self,
        units: &[(&str, f64)],
        range: RangeInclusive<f64>,
        expected: &str,
    ) -> Result<f64, String> {
        let text = self.text()?;
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let scale = units
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(unit));
        let number: Option<f64> = number.trim().parse().ok();
        number
            .zip(scale)
            .map(|(number, (_, scale))| number * scale)
            .filter(|quantity| range.contains(quantity))
            .ok_or_else(|| format!("expected {expected}, got {text:?}"))
    }

    /// A list, or text with commas.
    fn items(&self) -> Vec<&str> {
        match self {
            Self::Text(text) => text
                .split(',')
                .filter(|item| !item.trim().is_empty())
                .collect(),
            Self::List(items) => items.iter().map(String::as_str).collect(),
        }
    }

    pub(crate) fn research_algorithms(&self) -> Result<Offer, String> {
        let add = |offer: Offer, name: &str| {
            if name.eq_ignore_ascii_case("all") {
                return Ok(Offer::ALL);
            }
            if name.eq_ignore_ascii_case("none") {
                return Ok(offer);
            }
            match find(name) {
                Ok(row) if row.standing == Standing::Research => Ok(offer.with(row)),
                _ => {
                    let known = Offer::ALL
                        .iter()
                        .filter(|row| row.standing == Standing::Research);
                    let known: Vec<_> = known.map(|row| row.name).collect();
                    let known = known.join(", ");
                    Err(format!(
                        "expected all, none or some of {known}, got {name:?}"
                    ))
                }
            }
        };
        (self.items().into_iter().map(str::trim)).try_fold(Offer::default(), add)
    }

    pub(crate) fn addresses(&self) -> Result<Vec<Address>, String> {
        let items = self.items();
        if items.len() > MAX_ADDRESSES {
            return Err(format!(
                "expected at most {MAX_ADDRESSES} addresses, got {}",
                items.len()
            ));
        }
        let mut addresses: Vec<Address> = Vec::new();
        for item in items {
            let address: Address = item.trim().parse()?;
            if addresses.contains(&address) && !address.is_any_port() {
                return Err(format!("{address} is listed twice"));
            }
            addresses.push(address);
        }
        Ok(addresses)
    }
}
