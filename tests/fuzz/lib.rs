//! Seeded damage to sound input, for the tests of parsers. One seed gives one case.

use std::ops::Range;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// Where lengths, offsets and times go wrong.
const EDGES: [i64; 9] = [0, 1, -1, 255, 1 << 16, (1 << 31) - 1, 1 << 32, i64::MAX, i64::MIN];

/// Runs `case`, which says whether its input was accepted, for the seeds below `quick`. With
/// `FUZZ_SECONDS` it goes on for that long, and with `FUZZ_SEED` it begins there.
pub fn fuzz(quick: u64, mut case: impl FnMut(&mut Dice) -> bool) {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse().expect("a number"));
    let first = setting("FUZZ_SEED").unwrap_or(0);
    let until = Instant::now() + Duration::from_secs(setting("FUZZ_SECONDS").unwrap_or(0));
    let (mut accepted, mut refused) = (0, 0);
    for seed in (first..).take_while(|&seed| seed < first + quick || Instant::now() < until) {
        let mut dice = Dice { seed, random: StdRng::seed_from_u64(seed) };
        *(if case(&mut dice) { &mut accepted } else { &mut refused }) += 1;
    }
    let outcome = format!("{accepted} accepted and {refused} refused");
    println!("{}: {outcome}", std::thread::current().name().unwrap_or_default());
    assert!(accepted.min(refused) > quick / 50, "the damage is too heavy or too light: {outcome}");
}

pub struct Dice {
    seed: u64,
    random: StdRng,
}

impl Dice {
    pub fn below(&mut self, end: usize) -> usize {
        self.random.random_range(0..end.max(1))
    }

    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }

    /// Changes a few bytes where they are, so that lengths and offsets around them still hold.
    pub fn overwrite(&mut self, bytes: &mut [u8]) {
        for _ in 0..=self.below(3) {
            let width = *self.pick(&[1, 1, 4, 8]);
            let at = self.below(bytes.len() / width) * width;
            let Some(place) = bytes.get_mut(at..at + width) else { return };
            match self.below(3) {
                0 => self.random.fill(place),
                1 => place[0] ^= 1 << self.below(8),
                _ => place.copy_from_slice(&self.pick(&EDGES).to_le_bytes()[..width]),
            }
        }
    }

    /// Overwrites, cuts short, drops or repeats a stretch, or puts in one of `words`.
    pub fn damage(&mut self, sound: &[u8], words: &[&str]) -> Vec<u8> {
        let mut bytes = sound.to_vec();
        for _ in 0..=self.below(2) {
            let (stretch, at) = (self.stretch(bytes.len()), self.below(bytes.len() + 1));
            match self.below(if words.is_empty() { 6 } else { 12 }) {
                0..3 => self.overwrite(&mut bytes),
                3 => bytes.truncate(at),
                4 => drop(bytes.drain(stretch)),
                5 => drop(bytes.splice(at..at, bytes[stretch].to_vec())),
                6..9 => drop(bytes.splice(stretch, self.pick(words).bytes())),
                _ => drop(bytes.splice(at..at, self.pick(words).bytes())),
            }
        }
        bytes
    }

    fn stretch(&mut self, length: usize) -> Range<usize> {
        let start = self.below(length);
        start..length.min(start + 1 + self.below(12))
    }
}

impl Drop for Dice {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("FUZZ_SEED={} repeats this failure", self.seed);
        }
    }
}
