//! Finds the rows that a server refuses, by trying runs of them in their order.
//!
//! A run that fails is halved. Only a row that fails alone, with all before it in place, is refused.
//! So rows that clash only when they are sent as a set are all written.

use std::ops::Range;

pub struct Search {
    next: usize,
    end: usize,
    size: usize,
    /// The end of the last run that failed, if its cause is yet to be found.
    suspect: usize,
}

impl Search {
    /// Among rows that have failed together.
    pub fn new(rows: usize) -> Self {
        Self { next: 0, end: rows, size: rows.div_ceil(2), suspect: rows }
    }

    pub fn run(&self) -> Option<Range<usize>> {
        (self.next < self.end).then(|| self.next..self.end.min(self.next + self.size))
    }

    pub fn on_written(&mut self) {
        self.next += self.size;
        self.size = match self.suspect.saturating_sub(self.next) {
            0 => self.size * 2,
            left => left.div_ceil(2),
        };
    }

    /// Returns the row, if the run had only one.
    pub fn on_failed(&mut self) -> Option<usize> {
        let run = self.run()?;
        if run.len() > 1 {
            (self.size, self.suspect) = (run.len() / 2, run.end);
            return None;
        }
        // Bad rows come in clusters, so runs start small again.
        (self.next, self.size, self.suspect) = (run.end, 1, 0);
        Some(run.start)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Returns the rows written, the rows refused, and the number of tries.
    fn search(bad: &[bool]) -> (Vec<usize>, Vec<usize>, usize) {
        let (mut written, mut refused, mut tries) = (Vec::new(), Vec::new(), 0);
        let mut search = Search::new(bad.len());
        while let Some(run) = search.run() {
            tries += 1;
            if bad[run.clone()].contains(&true) {
                refused.extend(search.on_failed());
            } else {
                written.extend(run);
                search.on_written();
            }
        }
        (written, refused, tries)
    }

    proptest! {
        #[test]
        fn each_row_is_written_or_refused_in_order(bad in prop::collection::vec(prop::bool::weighted(0.1), 0..200)) {
            let (written, refused, _) = search(&bad);
            let expected: (Vec<_>, Vec<_>) = (0..bad.len()).partition(|&row| !bad[row]);
            prop_assert_eq!((written, refused), expected);
        }
    }

    #[test]
    fn one_bad_row_takes_few_tries_and_many_take_one_each() {
        let mut bad = vec![false; 1 << 16];
        bad[12_345] = true;
        assert!(search(&bad).2 <= 2 * 17 + 1);
        assert!(search(&[true; 1 << 10]).2 <= (1 << 10) + 10);
    }
}
