use std::collections::HashMap;

use proptest::prelude::*;

use super::*;

proptest! {
    #![proptest_config(crate::core::seeded::config())]

    #[test]
    fn matches_a_map_less_what_it_evicts(
        max_entries in prop_oneof![1u32..12, Just(u32::MAX)],
        steps in prop::collection::vec((0..5, 0u32..20, 0u8..40, 0u8..3), 0..300),
    ) {
        let mut index = CacheIndex::new(max_entries);
        let mut model: HashMap<u32, (Slot, f64)> = HashMap::new();
        let mut now = 0.0;
        for (step, key, ttl, gap) in steps {
            now += f64::from(gap);
            while let Some(slot) = index.take_expired(now) {
                let before = model.len();
                model.retain(|_, entry| entry.0 != slot || now <= entry.1);
                prop_assert_eq!(model.len(), before - 1);
            }
            prop_assert!(model.values().all(|entry| now <= entry.1));

            let expiry = if ttl < 10 { f64::INFINITY } else { now + f64::from(ttl - 10) };
            match (step, model.get(&key).map(|entry| entry.0)) {
                // The key stands for any slot here, which may be free or not yet made.
                (0, _) => index.touch(key),
                (1, _) => {
                    index.remove(key);
                    model.retain(|_, entry| entry.0 != key);
                }
                (_, Some(slot)) => {
                    index.set_expiry(slot, expiry);
                    model.insert(key, (slot, expiry));
                }
                (_, None) => {
                    let evicts = index.is_full();
                    let slot = index.insert(key.wrapping_mul(0x9e37_79b9), expiry);
                    prop_assert!(slot < max_entries.min(20));
                    prop_assert_eq!(model.values().any(|entry| entry.0 == slot), evicts);
                    model.retain(|_, entry| entry.0 != slot);
                    model.insert(key, (slot, expiry));
                }
            }
            prop_assert_eq!(index.is_full(), model.len() == max_entries as usize);
            prop_assert_eq!(index.has_expiries(), model.values().any(|entry| entry.1.is_finite()));
        }
    }
}

#[test]
fn a_large_capacity_takes_no_memory_until_it_is_used() {
    let mut index = CacheIndex::new(1_000_000_000);
    index.insert(1, f64::INFINITY);
    let before = index.bytes();
    assert!(before < 1000);
    (0..100).for_each(|hash| _ = index.insert(hash, 1.0));
    // An entry has a node of 20 bytes and an expiry of 8, and is among the expiries.
    assert_eq!(index.bytes() - before, 100 * (20 + EXPIRY_BYTES) + 101 * 8);
}

const CAPACITY: u32 = 100;

/// The share of hits in the second half of `keys`.
fn hit_rate(keys: impl Iterator<Item = u32>) -> f64 {
    let (mut index, keys) = (CacheIndex::new(CAPACITY), Vec::from_iter(keys));
    let (mut slots, mut key_in, mut hits) = (HashMap::new(), HashMap::new(), 0);
    for (count, &key) in keys.iter().enumerate() {
        if let Some(&slot) = slots.get(&key) {
            index.touch(slot);
            hits += u32::from(count >= keys.len() / 2);
            continue;
        }
        let slot = index.insert(key.wrapping_mul(0x9e37_79b9), f64::INFINITY);
        key_in.insert(slot, key).and_then(|evicted| slots.remove(&evicted));
        slots.insert(key, slot);
    }
    f64::from(hits) / (keys.len() / 2) as f64
}

#[test]
fn popular_keys_outlast_a_scan() {
    let keys = (0..12_000).map(|count| if count % 3 == 0 { count / 3 % 80 } else { 1000 + count });
    let rate = hit_rate(keys);
    assert!(rate > 0.32, "{rate}, of a possible third");
}

#[test]
fn a_loop_that_is_too_long_keeps_most_of_what_fits() {
    let rate = hit_rate((0..12_000).map(|count| count % (2 * CAPACITY)));
    assert!(rate > 0.4, "{rate}, of a possible half");
}

#[test]
fn the_window_grows_for_keys_that_are_popular_only_briefly() {
    let mut random = fastrand::Rng::with_seed(1);
    let rate = hit_rate((0..30_000).map(|count| count / 4 + random.u32(..60)));
    assert!(rate > 0.72, "{rate}, of a possible 0.755");
}

#[test]
fn the_window_shrinks_again_once_popularity_lasts() {
    let mut random = fastrand::Rng::with_seed(1);
    let rate = hit_rate((0..60_000).map(|count| match count {
        ..15_000 => count / 4 + random.u32(..60),
        _ if count % 3 == 0 => 10_000 + random.u32(..80),
        _ => 20_000 + count,
    }));
    assert!(rate > 0.3, "{rate}, of a possible third");
}

#[test]
fn new_favourites_displace_old_ones() {
    let rate = hit_rate((0..20_000).map(|count| count % 90 + if count < 6000 { 0 } else { 1000 }));
    assert!(rate > 0.99, "{rate}");
}

#[test]
fn a_hit_moves_the_shares_by_what_its_slots_earn_within_bounds() {
    let mut shares = shares::Shares::new(1000);
    let mut after = |favour: fn(&mut shares::Shares, f64), slots| {
        favour(&mut shares, slots);
        (shares.window(), shares.protected())
    };
    assert_eq!(after(shares::Shares::favour_window, 0.5), (210, 632));
    assert_eq!(after(shares::Shares::favour_main, 2.0), (160, 672));
    assert_eq!(after(shares::Shares::favour_window, 0.01), (980, 16));
    assert_eq!(after(shares::Shares::favour_main, 0.01), (10, 792));
}

#[test]
fn an_evicted_key_is_recalled_with_a_count_that_halves_in_each_epoch() {
    let often = (0..20).fold(history::Frequency::default(), |it, _| it.with_use(255));
    assert_eq!([255, 0, 1, 100].map(|epoch| often.at(epoch)), [15, 7, 3, 0]);

    // The records of this capacity are made in two steps, and the second key's is the last.
    let (mut history, hashes) = (history::History::new(2000), [1, u32::MAX, 1 << 31]);
    assert_eq!(history.bytes(), 0);
    hashes.iter().for_each(|&hash| history.remember(hash, often));
    let recall = |hash| history.recall(hash).map(|it| (it.frequency.at(255), it.evictions_since));
    assert_eq!(hashes.map(recall), [Some((15, 2)), Some((15, 1)), Some((15, 0))]);
    assert_eq!([2, 1 << 30].map(recall), [None, None]);
    assert_eq!(history.bytes(), 64_000);
}

#[test]
fn an_entry_that_was_used_again_outlasts_newer_ones_that_were_not() {
    let mut index = CacheIndex::new(CAPACITY);
    (0..CAPACITY).for_each(|hash| _ = index.insert(hash, f64::INFINITY));
    index.touch(0);
    for slot in 1..CAPACITY {
        index.remove(slot);
        index.insert(1000 + slot, f64::INFINITY);
    }
    for hash in 2000..2020 {
        let slot = index.insert(hash, f64::INFINITY);
        assert_ne!(slot, 0);
        (0..5).for_each(|_| index.touch(slot));
    }
}
