//! A length of time: seconds, or such as `90m` or `1h 30m`.

use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let seconds = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let span = seconds.or_else(|| humantime::parse_duration(&text.to_lowercase()).ok());
        let span = span.filter(|span| *span <= Duration::from_hours(24 * 366));
        span.map(Self)
            .ok_or_else(|| format!("`{text}` is not a time of up to a year; give seconds, or such as 90m or 8h"))
    }
}

impl Serialize for Span {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_f64(self.0.as_secs_f64())
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(from)?;
        value.as_str().map_or_else(|| value.to_string(), str::to_owned).parse().map_err(serde::de::Error::custom)
    }
}
