//! `read_file`: a range of lines, an image or a folder's listing.

use std::fmt::Write;
use std::io::{self, BufRead, BufReader, Read};

use serde::Deserialize;

use super::paths::Place;
use super::{Call, Error, Output, fail};
use crate::files;
use crate::llm::Image;
use crate::policy::{Action, Denied};
use crate::text::head;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    #[serde(alias = "file_path")]
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

pub async fn run(call: Call<'_>) -> Result<Output, Error> {
    let Arguments { path, offset, limit } = call.parse()?;
    let place = call.tools.readable(&path)?;
    call.permit(Action::Read(&place.real)).await?;
    if place.real.is_dir() {
        let listing = list(&place, &call.tools.policy.denied).map_err(files::failed("list", &place.given))?;
        return Ok(call.bounded(&listing).into());
    }
    let count = limit.filter(|&count| count > 0).unwrap_or(usize::MAX);
    let range = Range { first: offset.unwrap_or(1).max(1), count, bytes: call.limit };
    if call.raw.is_some() {
        let Some(bytes) = call.blocking(move || place.contents()).await?? else {
            return fail(format!("{path} does not exist."));
        };
        let lines = bytes.split_inclusive(|&byte| byte == b'\n').skip(range.first - 1).take(count);
        call.keep(&Vec::from_iter(lines.flatten().copied()));
        return Ok(Output::default());
    }
    call.blocking(move || read(&place, range)).await?
}

#[derive(Clone, Copy)]
struct Range {
    first: usize,
    count: usize,
    bytes: usize,
}

fn read(place: &Place, range: Range) -> Result<Output, Error> {
    let path = &place.given;
    let mut file = BufReader::new(place.open().map_err(files::failed("read", path))?);
    let start = file.fill_buf().map_err(files::failed("read", path))?;
    let text = if Image::media_type(start).is_some() {
        let image = Image::from_bytes(&files::read_all(path, file)?);
        let image = image.or_else(|unfit| fail(format!("The image is {unfit}. Scale it down first.")))?;
        return Ok(Output { images: vec![image], ..format!("The image {}.", path.display()).into() });
    } else if encoding_rs::Encoding::for_bom(start).is_some() {
        lines(files::decode(path, &files::read_all(path, file)?)?.as_bytes(), range)
    } else if start.contains(&0) {
        return fail(format!("{} is a binary file.", path.display()));
    } else {
        lines(file, range)
    };
    Ok(text.map_err(files::failed("read", path))?.into())
}

/// Numbered lines. Memory stays within `range.bytes`, however long the file or a line is.
fn lines(mut file: impl BufRead, range: Range) -> io::Result<String> {
    let mut number = 1;
    while number < range.first && file.skip_until(b'\n')? > 0 {
        number += 1;
    }
    let (mut text, mut line) = (String::new(), Vec::new());
    while (&mut file).take(range.bytes as u64).read_until(b'\n', &mut line)? > 0 {
        let shown = String::from_utf8_lossy(&line);
        if !text.is_empty() && (number - range.first >= range.count || text.len() + shown.len() > range.bytes) {
            let _ = write!(text, "[There is more: go on with offset {number}.]");
            break;
        }
        let _ = writeln!(text, "{number}\t{}", head(&shown, range.bytes).trim_end_matches(['\n', '\r']));
        if !line.ends_with(b"\n") && file.skip_until(b'\n')? > 0 {
            text.push_str("[That line is longer; use bash to see the rest.]\n");
        }
        line.clear();
        number += 1;
    }
    Ok(if text.is_empty() { format!("[The file has {} lines.]", number - 1) } else { text })
}

fn list(place: &Place, denied: &Denied) -> io::Result<String> {
    let mut names = Vec::new();
    for entry in place.handle.read_dir(place.inner())? {
        let entry = entry?;
        if denied.check_read(&place.real.join(entry.file_name())).is_ok() {
            let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
            names.push(format!("{}{slash}", entry.file_name().display()));
        }
    }
    names.sort();
    Ok(if names.is_empty() { "[The folder is empty.]".into() } else { names.join("\n") })
}
