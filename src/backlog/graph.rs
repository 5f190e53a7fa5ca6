//! Dependencies: what waits on what, cycles, and the order of work.

use std::cmp::Reverse;

use super::{Backlog, Feature, Filter, Problem, Status};

/// The dependencies among unfinished features, by position.
struct Graph {
    needs: Vec<Vec<usize>>,
    /// Outside cycles, each feature comes after all that it needs.
    order: Vec<usize>,
    /// No feature is in two of these.
    cycles: Vec<Vec<usize>>,
}

impl Backlog {
    /// What can be worked on now, best first: work in progress, then by priority, then what has the longest chain of
    /// features waiting behind it, then by id. A feature is as urgent as the most urgent one that needs it.
    pub fn ready(&self, filter: &Filter) -> Vec<&Feature> {
        let graph = self.graph();
        let mut priority: Vec<i64> = self.features.iter().map(|feature| feature.priority).collect();
        let mut chain = vec![0usize; priority.len()];
        for &dependant in graph.order.iter().rev() {
            for &needed in &graph.needs[dependant] {
                priority[needed] = priority[needed].min(priority[dependant]);
                chain[needed] = chain[needed].max(chain[dependant] + 1);
            }
        }
        let mut ready = graph.order;
        ready.retain(|&at| {
            let feature = &self.features[at];
            feature.status.is_open()
                && graph.needs[at].is_empty()
                && filter.matches(feature)
                && self.waits_on(feature).is_empty()
        });
        ready.sort_unstable_by_key(|&at| {
            (self.features[at].status != Status::InProgress, priority[at], Reverse(chain[at]), at)
        });
        ready.into_iter().map(|at| &self.features[at]).collect()
    }

    /// The ids of a feature's unfinished dependencies. One whose file is broken counts; one that does not exist
    /// does not, since boards delete finished features.
    pub fn waits_on<'a>(&'a self, feature: &'a Feature) -> Vec<&'a str> {
        let unfinished = |name: &'a String| match self.resolve(name).map(|at| &self.features[at]) {
            Some(needed) => (!needed.status.is_done()).then_some(needed.id.as_str()),
            None => self.unreadable.contains(name).then_some(name.as_str()),
        };
        feature.dependencies.iter().filter_map(unfinished).collect()
    }

    /// The features that one depends on, finished or not.
    pub fn needs<'a>(&'a self, feature: &'a Feature) -> impl Iterator<Item = &'a Feature> {
        feature.dependencies.iter().filter_map(|name| self.resolve(name)).map(|at| &self.features[at])
    }

    /// Rings of unfinished features, in which each needs the next and the last needs the first.
    pub fn cycles(&self) -> Vec<Vec<String>> {
        let ids = |cycle: Vec<usize>| cycle.into_iter().map(|at| self.features[at].id.clone()).collect();
        self.graph().cycles.into_iter().map(ids).collect()
    }

    pub(super) fn graph_problems(&self) -> Vec<Problem> {
        const SHOWN: usize = 12;
        let mut problems = Vec::new();
        for cycle in self.graph().cycles {
            let first = &self.features[cycle[0]];
            let shown = cycle.iter().take(SHOWN).map(|&at| self.features[at].id.as_str());
            let ring: Vec<_> = shown.chain((cycle.len() > SHOWN).then_some("...")).chain([&*first.id]).collect();
            let message = format!("dependency cycle: {}; remove one of these dependencies", ring.join(" -> "));
            problems.push(Problem::fatal(&first.path, message));
        }
        for feature in self.features.iter().filter(|feature| !feature.status.is_done()) {
            for name in &feature.dependencies {
                if self.resolve(name).is_none() && !self.unreadable.contains(name) {
                    let message =
                        format!("depends on {name:?}, which does not exist; correct or remove the dependency");
                    problems.push(Problem::warning(&feature.path, message));
                }
            }
        }
        problems
    }

    /// One depth-first search, on a stack of its own because chains can be thousands long.
    fn graph(&self) -> Graph {
        #[derive(Clone, Copy, PartialEq)]
        enum Visit {
            New,
            AtDepth(usize),
            Left,
        }
        let unfinished = |&at: &usize| !self.features[at].status.is_done();
        let needs_of = |at: usize| {
            let names = if unfinished(&at) { &self.features[at].dependencies[..] } else { &[] };
            names.iter().filter_map(|name| self.resolve(name)).filter(unfinished).collect()
        };
        let needs: Vec<Vec<usize>> = (0..self.features.len()).map(needs_of).collect();
        let (mut order, mut cycles, mut stack) = (Vec::new(), Vec::new(), Vec::new());
        let mut visits = vec![Visit::New; needs.len()];
        // The stack below this depth may hold part of a cycle that was already reported.
        let mut reported = 0;
        for root in (0..needs.len()).filter(unfinished) {
            if visits[root] == Visit::New {
                visits[root] = Visit::AtDepth(0);
                stack.push((root, needs[root].iter()));
            }
            while let Some((at, rest)) = stack.last_mut() {
                match rest.next().map(|&next| (next, visits[next])) {
                    Some((next, Visit::New)) => {
                        visits[next] = Visit::AtDepth(stack.len());
                        stack.push((next, needs[next].iter()));
                    }
                    Some((_, Visit::AtDepth(depth))) if depth >= reported => {
                        cycles.push(stack[depth..].iter().map(|(at, _)| *at).collect());
                        reported = stack.len();
                    }
                    Some(_) => {}
                    None => {
                        visits[*at] = Visit::Left;
                        order.push(*at);
                        stack.pop();
                        reported = reported.min(stack.len());
                    }
                }
            }
        }
        Graph { needs, order, cycles }
    }
}

/// Sorts `f2` before `f10`: each number is preceded by its length.
pub(super) fn natural_key(id: &str) -> Vec<u8> {
    let mut key = Vec::with_capacity(id.len() + 4);
    for run in id.to_lowercase().as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()) {
        let digits = &run[run.iter().take_while(|&&byte| byte == b'0').count()..];
        if run[0].is_ascii_digit() {
            key.extend([b'0', digits.len() as u8]);
        }
        key.extend(digits);
    }
    key
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::super::{Contents, places};
    use super::*;

    fn backlog(features: impl IntoIterator<Item = Value>) -> Backlog {
        let parse = |value: Value| {
            let path = places::feature_file(crate::layout::FEATURES, value["id"].as_str().unwrap());
            Feature::parse(&path, value.to_string().as_bytes()).unwrap()
        };
        Backlog::new(None, Contents { features: features.into_iter().map(parse).collect(), problems: Vec::new() })
    }

    fn ready(backlog: &Backlog) -> Vec<String> {
        backlog.ready(&Filter::default()).iter().map(|feature| feature.id.clone()).collect()
    }

    #[test]
    fn the_order_is_progress_priority_chain_id() {
        let backlog = backlog([
            json!({"id": "f10"}),
            json!({"id": "f2", "dependencies": ["deleted"]}),
            json!({"id": "root", "description": "The root"}),
            json!({"id": "leaf", "depends_on": ["The root"]}),
            json!({"id": "humble", "priority": 9}),
            json!({"id": "urgent", "priority": 1, "dependencies": ["Humble"]}),
            json!({"id": "started", "priority": 9, "status": "in_progress"}),
            json!({"id": "held", "priority": 0, "status": "blocked"}),
        ]);
        assert_eq!(ready(&backlog), ["started", "humble", "root", "f2", "f10"]);
        assert_eq!(backlog.waits_on(backlog.get("leaf").unwrap()), ["root"]);
    }

    #[test]
    fn a_long_chain_and_a_long_ring_need_no_stack() {
        let link = |n: usize, next: usize| json!({"id": format!("f{n}"), "dependencies": [format!("f{next}")]});
        assert_eq!(ready(&backlog((0..5000).map(|n| link(n, n + 1)))), ["f4999"]);
        let ring = backlog((0..5000).map(|n| link(n, (n + 1) % 5000)));
        assert_eq!(ring.cycles().iter().map(Vec::len).collect::<Vec<_>>(), [5000]);
    }

    /// The inherited priority and the chain length of a feature in a graph without cycles, by their definition.
    fn urgency(backlog: &Backlog, feature: &Feature) -> (i64, usize) {
        let dependants =
            backlog.features.iter().filter(|f| !f.status.is_done() && f.dependencies.contains(&feature.id));
        let behind = dependants.map(|dependant| urgency(backlog, dependant));
        behind.fold((feature.priority, 0), |(best, longest), (priority, chain)| {
            (best.min(priority), longest.max(chain + 1))
        })
    }

    proptest! {
        #![proptest_config(crate::mutations::seeded())]

        #[test]
        fn a_failure_holds_back_exactly_what_depends_on_it(
            nodes in prop::collection::vec((prop::bool::weighted(0.2), prop::collection::vec(0..12usize, 0..3)), 0..12),
            pick in any::<prop::sample::Index>(),
        ) {
            let needs = |n: usize| nodes[n].1.iter().copied().filter(move |&need| need < n);
            let mut backlog = backlog((0..nodes.len()).map(|n| {
                json!({"id": format!("f{n}"), "dependencies": Vec::from_iter(needs(n).map(|n| format!("f{n}")))})
            }));
            let (mut started, mut landed) = (HashSet::new(), HashSet::new());
            loop {
                let ready = backlog.ready(&Filter::default());
                if ready.is_empty() {
                    break;
                }
                let mut next: Feature = ready[pick.index(ready.len())].clone();
                let n: usize = next.id[1..].parse().unwrap();
                prop_assert!(started.insert(n) && needs(n).all(|need| landed.contains(&need)));
                next.set_status(if nodes[n].0 { Status::Blocked } else { Status::Verified });
                landed.extend((!nodes[n].0).then_some(n));
                prop_assert!(backlog.replace(next).is_none());
            }
            prop_assert!((0..nodes.len()).all(|n| started.contains(&n) == needs(n).all(|need| landed.contains(&need))));
        }

        #[test]
        fn work_follows_the_rules_and_stalls_only_on_a_cycle(
            nodes in prop::collection::vec((0..4, 0..3usize, prop::collection::vec(0..14usize, 0..3)), 0..12),
        ) {
            let mut backlog = backlog(nodes.iter().enumerate().rev().map(|(n, (priority, status, needs))| {
                let needs: Vec<_> = needs.iter().map(|n| format!("f{n}")).collect();
                let status = ["backlog", "in_progress", "verified"][*status];
                json!({"id": format!("f{n}"), "priority": priority, "status": status, "dependencies": needs})
            }));
            let cycles = backlog.cycles();
            let mut seen = HashSet::new();
            for cycle in &cycles {
                for (id, next) in cycle.iter().zip(cycle.iter().cycle().skip(1)) {
                    prop_assert!(seen.insert(id));
                    prop_assert!(backlog.waits_on(backlog.get(id).unwrap()).contains(&next.as_str()));
                }
            }
            loop {
                let can_start = |f: &&Feature| f.status.is_open() && backlog.waits_on(f).is_empty();
                let mut expected: Vec<_> = backlog.features.iter().filter(can_start).collect();
                if cycles.is_empty() {
                    expected.sort_by_key(|f| {
                        let (priority, chain) = urgency(&backlog, f);
                        (f.status != Status::InProgress, priority, Reverse(chain), f.id[1..].parse::<u8>().unwrap())
                    });
                    prop_assert_eq!(&backlog.ready(&Filter::default()), &expected);
                }
                let Some(mut next) = backlog.ready(&Filter::default()).first().copied().cloned() else { break };
                prop_assert!(expected.contains(&&next));
                next.set_status(Status::Verified);
                prop_assert!(backlog.replace(next).is_none());
            }
            prop_assert_eq!(backlog.done() == nodes.len(), cycles.is_empty());
        }
    }
}
