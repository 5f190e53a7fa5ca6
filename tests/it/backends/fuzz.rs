//! Messages of the right outline with the wrong values in them.

use aidd::backend::Ending;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use super::*;
use crate::fuzz::mutations::{draws, rounds};

fn pointers(value: &Value, here: &str) -> Vec<String> {
    let children: Vec<_> = match value {
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.replace('/', "~1"), value)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(n, value)| (n.to_string(), value)).collect(),
        _ => Vec::new(),
    };
    children.iter().flat_map(|(key, value)| pointers(value, &format!("{here}/{key}"))).chain([here.into()]).collect()
}

#[tokio::test]
async fn a_run_ends_whatever_a_cli_says() {
    let odd = json!([null, true, -1, 0, u64::MAX, 1e308, -1e308, "", "é\u{1b}", [], [null], {}]);
    let odd = odd.as_array().unwrap();
    for_each(CLIS, async |cli| {
        let model = Trial::new(cli, r#"(say a b; call ls; returns x; heartbeat; say c; finish) | tee "$SCRATCH/said""#);
        assert_eq!(model.run().await.ending, Ending::Replied("c".into()));
        let said: Vec<Value> = model.scratch("said").lines().map(|line| line.parse().unwrap()).collect();
        let (last, others) = said.split_last().unwrap();
        let mut draws = draws(any::<[Index; 2]>());
        for _ in 0..rounds().div_ceil(100) {
            let messages = others.iter().cycle().take(100).chain([last]).zip(&mut draws);
            let lines = messages.map(|(message, [place, value])| {
                let (mut message, places) = (message.clone(), pointers(message, ""));
                *message.pointer_mut(place.get::<String>(&places)).unwrap() = value.get(odd).clone();
                format!("{message}\n")
            });
            let trial = Trial::new(cli, r#"cat "$SCRATCH/said"; exit"#);
            trial.world.write(trial.world.scratch.join("said"), String::from_iter(lines));
            let dollars = trial.run().await.usage.cost.dollars;
            assert!(dollars >= 0.0, "{cli:?} cost {dollars}");
        }
    })
    .await;
}
