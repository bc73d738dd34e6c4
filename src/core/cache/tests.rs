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
    assert!(index.bytes() < 1000);
}
