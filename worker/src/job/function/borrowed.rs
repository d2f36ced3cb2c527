//! The frames that a function has taken from its inbox. They count as consumed only as far as the
//! function has dealt with them.

use std::collections::VecDeque;

use arrow::array::AsArray;
use arrow::datatypes::UInt32Type;
use tailrace_model::fault::Fault;

use crate::distributor::{Inbox, Loan};
use crate::flow::Allowance;
use crate::function::{Backlog, Checked, Picked, id_prefix};
use crate::job::transformation::Turn;
use crate::messages::internal;
use crate::swift::{bad_records, without};

/// What was taken from one input's channels.
struct Share {
    input: usize,
    backlog: Backlog,
    /// In the order of the backlog, less the rows before `consumed`.
    loans: VecDeque<Loan>,
    consumed: usize,
}

pub struct Borrowed {
    known_as: u64,
    shares: VecDeque<Share>,
}

impl Borrowed {
    pub fn new(known_as: u64) -> Self {
        Self { known_as, shares: VecDeque::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.shares.is_empty()
    }

    /// The messages to send next, and their input.
    pub fn first(&self) -> Option<(usize, &Backlog)> {
        self.shares.front().map(|share| (share.input, &share.backlog))
    }

    pub fn is_mid_position(&self) -> bool {
        self.shares.front().is_some_and(|share| share.backlog.settled() > share.consumed)
    }

    /// If it has nothing, takes frames up to about `rows` or `bytes`.
    pub fn refill(
        &mut self,
        inbox: &mut Inbox,
        mut allowance: Option<&mut Allowance>,
        rows: usize,
        bytes: usize,
    ) -> Result<(), Fault> {
        let (mut by_input, mut taken) = (Vec::<Vec<Loan>>::new(), (0, 0));
        while self.is_empty()
            && (taken.0 < rows && taken.1 < bytes)
            && let Some(loan) = inbox.lend(allowance.as_deref_mut())
        {
            taken = (taken.0 + loan.messages.len(), taken.1 + loan.messages.bytes());
            match by_input.iter_mut().find(|loans| loans[0].input == loan.input) {
                Some(loans) => loans.push(loan),
                None => by_input.push(vec![loan]),
            }
        }
        for loans in by_input {
            let part = |loan: &Loan| {
                let (mut messages, channel) = (loan.messages.clone(), loan.channel());
                let last = messages.rows.num_columns().saturating_sub(1);
                let indexes = messages.rows.remove_column(last);
                let indexes = indexes.as_primitive_opt::<UInt32Type>().map(|i| i.values().clone());
                let prefix = id_prefix(self.known_as, &channel.origin, &channel.stream);
                Ok((messages, indexes.ok_or_else(|| internal("messages have no indexes"))?, prefix))
            };
            let parts = loans.iter().map(part).collect::<Result<_, Fault>>()?;
            let (input, stream) = (loans[0].input, &loans[0].channel().stream);
            let backlog = Backlog::new(stream, parts, inbox.bias(input))?;
            self.shares.push_back(Share { input, backlog, loans: loans.into(), consumed: 0 });
        }
        Ok(())
    }

    /// Consumes the whole positions that are now dealt with, and sets their bad records aside.
    pub fn settle(
        &mut self,
        picked: &Picked,
        checked: &mut Checked,
        turn: &mut Turn,
    ) -> Result<(), Fault> {
        let Some(Share { backlog, loans, consumed, .. }) = self.shares.front_mut() else {
            return Ok(());
        };
        backlog.settle(picked, checked);
        while let Some(first) = loans.front_mut() {
            let next = first.messages.positions.get(backlog.settled() - *consumed).copied();
            let loan = match next.map(|position| first.messages.count_before(position)) {
                None => loans.pop_front(),
                Some(0) => None,
                Some(rows) => first.split(rows),
            };
            let Some(loan) = loan else { return Ok(()) };
            let messages = backlog.messages.slice(*consumed, loan.messages.len());
            let rejected = backlog.take_rejected(*consumed + messages.len()).into_iter();
            let failed: Vec<_> =
                rejected.map(|(row, r)| (row - *consumed as u32, r.error)).collect();
            let good = without(&messages.positions, &failed);
            let bad = bad_records(&messages, None, failed);
            turn.made.set_aside(&loan.origin, &good, &bad, turn.report, turn.step.now)?;
            *consumed += messages.len();
            turn.inbox.consume(loan);
        }
        self.shares.pop_front();
        Ok(())
    }
}
