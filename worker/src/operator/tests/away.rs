//! Keys that leave for the table, and come back after others' windows have fired.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::log::only_keys;

const CALLS: [CallSpec; 1] = [("kinds", CountDistinct, Some(ColumnType::Int64))];

#[test]
fn hopping_windows_are_the_same_for_keys_that_were_away() {
    for seed in 0..60 {
        let mut random = StdRng::seed_from_u64(seed);
        let every = random.random_range(1..6);
        let size = random.random_range(every + 1..=every * 4);
        let fresh =
            || operator(Some(Window::Hopping { size, every }), &[ColumnType::Int64], &CALLS);
        let (mut stays, mut spills) = (fresh(), fresh());
        let mut watermark = [0, END - 100][random.random_range(0..2)];
        for round in 0..12 {
            let times: Vec<_> =
                (0..6).map(|_| watermark.saturating_add(random.random_range(-8..20))).collect();
            let columns = [(); 2].map(|()| ints((0..6).map(|_| random.random_range(0..3))));
            for operator in [&mut stays, &mut spills] {
                feed(operator.as_mut(), columns.to_vec(), &times, watermark);
                operator.take_delta().unwrap();
            }
            let Delta { cells, fired_through } = spills.for_table().unwrap();
            let [here, away] = [true, false].map(|is_here| {
                only_keys(cells.clone(), |key| (key[1] == round % 3) == is_here).unwrap()
            });
            spills = fresh();
            spills.restore(Delta { cells: here, fired_through }).unwrap();

            watermark = if round == 11 {
                END
            } else {
                (watermark + random.random_range(0..9)).min(END - 1)
            };
            let mut fired = fire_all(spills.as_mut(), watermark);
            spills.take_delta().unwrap();
            let cells = spills.catch_up(Delta { cells: away, fired_through }).unwrap();
            spills.restore(Delta { cells, fired_through: None }).unwrap();
            fired.extend(fire_all(spills.as_mut(), watermark));

            let mut expected = fire_all(stays.as_mut(), watermark);
            fired.sort();
            expected.sort();
            assert_eq!(fired, expected, "seed {seed}, round {round}");
        }
    }
}

#[test]
fn a_forgotten_key_starts_afresh_and_gives_its_room_back() {
    let fresh = || operator(None, &[ColumnType::Int64], &CALLS);
    let (mut running, mut standby) = (fresh(), fresh());
    let mut epoch = |running: &mut dyn Operator, keys: Vec<i64>, value| {
        feed(
            running,
            vec![ints(keys.clone()), ints(keys.iter().map(|_| value))],
            &vec![0; keys.len()],
            0,
        );
        let results = running.end_epoch().unwrap().unwrap();
        standby.restore(running.take_delta().unwrap()).unwrap();
        assert_eq!(standby.cell_count(), running.cell_count());
        (lines(&results.rows), standby.memory().max(running.memory()))
    };
    let (_, before) = epoch(running.as_mut(), (0..5000).collect(), 1);
    let mut keys = Arena::default();
    (1..5000_i64).for_each(|key| keys.push(&[&[1], &key.to_le_bytes()[..]].concat()));
    running.forget(&keys);
    let (results, after) = epoch(running.as_mut(), vec![0, 1], 2);
    assert_eq!(results, ["0 2", "1 1"]);
    assert!(after < before / 20, "{after} of {before}");
}
