//! What the scheduler makes of each iteration that ends: what comes next, how long to wait, and when to give up.

use std::time::Duration;

use chrono::Utc;

use super::{Done, Scheduler};
use crate::backend::{Ending, Failure};
use crate::driver::agents::backoff;
use crate::driver::attempt::Turn;
use crate::driver::setback::{Setback, explain, is_fatal};
use crate::driver::shelf::Piece;
use crate::driver::work::{Fault, Work};
use crate::driver::{End, Error};

const BLOCKED_IN_A_ROW: u32 = 3;
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

impl Scheduler {
    pub(super) async fn take_in(&mut self, (slot, turns): Done) -> Result<(), Error> {
        let is_from_queue = slot.0 == 0;
        match slot.0 {
            0 => self.merger = Some(slot),
            _ => self.free.push(slot),
        }
        if !self.session.desk.isolated {
            self.session.desk.absorb();
        }
        for (work, turn) in turns {
            self.has_just_landed = matches!(turn, Turn::Landed) && !self.session.desk.isolated;
            if !matches!(turn, Turn::Queued(_)) {
                self.taken.remove(&work);
            }
            if matches!(turn, Turn::Landed | Turn::Queued(_) | Turn::Returned) {
                (self.failures_in_a_row, self.aborts_in_a_row) = (0, 0);
            }
            if matches!(turn, Turn::Landed | Turn::Blocked) {
                self.first.take_if(|first| *first == work);
                if let Work::Audit(name) = &work {
                    self.audited.insert(name.clone());
                }
                self.session.show_progress();
            }
            match turn {
                Turn::Landed if matches!(work, Work::Directive(_)) => {
                    self.session.halt(End::Finished("The request is done.".to_owned()));
                }
                Turn::Landed if work.is_planning() => {}
                Turn::Landed => self.blocked_in_a_row = 0,
                Turn::Queued(candidate) => self.ready.push(candidate),
                Turn::Returned if is_from_queue => *self.lost_races.entry(work).or_default() += 1,
                Turn::Returned | Turn::Paused => {}
                Turn::Blocked => self.blocked(&work).await?,
                Turn::Failed(setback) => self.failed(setback),
                Turn::Needs(first) if self.first.is_none() => {
                    let times = self.needed.entry(first.key()).or_default();
                    *times += 1;
                    if *times > 2 {
                        self.blocked(&first).await?;
                    } else {
                        self.first = Some(first);
                    }
                }
                Turn::Needs(_) => {}
            }
        }
        Ok(())
    }

    async fn blocked(&mut self, work: &Work) -> Result<(), Error> {
        let stuck = |reason: &str| self.session.halt(End::Stuck(reason.to_owned()));
        match work {
            Work::Feature(_) | Work::Todo(_) | Work::Audit(_) => self.blocked_in_a_row += 1,
            Work::Commands(Some(Fault { feature: Some(id), command, .. })) => {
                let reason = format!("Its verify cannot run: `{command}`. Correct it, then use --retry {id}.");
                Piece::load(&self.session, &Work::Feature(id.clone())).block(&self.session, &reason).await?;
                self.blocked_in_a_row += 1;
            }
            Work::Commands(_) => stuck("The project has no checks that can run. Set `checks` in .aidd/config.toml."),
            Work::Repair(Fault { command, .. }) => stuck(&format!(
                "`{command}` fails without naming a test, and could not be repaired, so no work can be judged. \
                 Make it pass or report its tests, or change `checks` in .aidd/config.toml."
            )),
            Work::Plan(_) => stuck("No sound plan was made. Look at the faults with `aidd logs`, and run aidd again."),
            Work::Directive(_) => stuck("The request could not be carried out."),
        }
        if self.blocked_in_a_row >= BLOCKED_IN_A_ROW {
            stuck("Three pieces of work in a row were blocked, so something they share is likely wrong.");
        }
        Ok(())
    }

    fn failed(&mut self, Setback { ending, place, is_outage }: Setback) {
        let (session, limits) = (&self.session, &self.session.options.limits);
        let is_excused = match &ending {
            Ending::Failed(Failure::Limited { resets_at, .. }) => {
                session.roster.failed(place, *resets_at);
                true
            }
            _ => {
                if is_outage {
                    session.roster.failed(place, None);
                } else {
                    self.failures_in_a_row += 1;
                    self.resume_at = Utc::now() + backoff(self.failures_in_a_row, LONGEST_BACKOFF);
                }
                limits.continue_on_timeout && matches!(ending, Ending::TimedOut | Ending::Idle)
            }
        };
        self.aborts_in_a_row += u32::from(!is_excused);
        let what = explain(&ending);
        if is_fatal(&ending) {
            session.halt(End::Failed(ending.clone(), what));
            session.cancel_agents.soft.cancel();
        } else if session.roster.is_hopeless() {
            session.halt(End::Failed(ending.clone(), format!("{what} That has gone on for hours.")));
        } else if let Some(limit) = limits.aborts.filter(|&limit| self.aborts_in_a_row >= limit) {
            session.halt(End::Failed(ending.clone(), format!("Stopped at --quit-on-abort {limit}. {what}")));
        }
        self.last_setback = Some(ending);
    }
}
