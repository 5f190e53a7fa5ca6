//! `todo`: the model's own checklist. It lasts as long as the toolbox, so it outlives compaction.

use serde::Deserialize;

use super::{Call, Error, Output, fail};

const MAX_ITEMS: usize = 200;

pub struct Item {
    text: String,
    is_done: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    add: Option<Vec<String>>,
    done: Option<Vec<usize>>,
}

pub fn run(call: Call<'_>) -> Result<Output, Error> {
    let Arguments { add, done } = call.parse()?;
    let (add, done) = (add.unwrap_or_default(), done.unwrap_or_default());
    let mut items = call.tools.todos.lock();
    let count = items.len() + add.len();
    if count > MAX_ITEMS {
        return fail(format!("The list holds at most {MAX_ITEMS} items."));
    }
    if let Some(number) = done.iter().find(|number| !(1..=count).contains(number)) {
        return fail(format!("There is no item {number}; the list has {count}."));
    }
    items.extend(add.into_iter().map(|text| Item { text, is_done: false }));
    for number in done {
        items[number - 1].is_done = true;
    }
    let line = |(item, number): (&Item, usize)| {
        format!("{number}. [{}] {}\n", if item.is_done { 'x' } else { ' ' }, item.text)
    };
    let list: String = items.iter().zip(1..).map(line).collect();
    Ok(if list.is_empty() { "The list is empty.".into() } else { call.bounded(&list) }.into())
}
