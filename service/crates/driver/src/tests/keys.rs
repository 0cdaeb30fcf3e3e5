//! The key cache's books, and the driver's hold on a key.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::{batch, collect, loaded};
use crate::{Batch, CachedKey, Error, Key, KeyCache, Limits, mock::LIMITS};

const KEYS: u8 = 8;

fn key(number: u8, send: bool) -> Key {
    let data = Bytes::from(vec![number; 20]);
    let name = Sha256::digest(&data);
    Key::new(&name, if send { data } else { Bytes::new() }, &LIMITS).unwrap()
}

fn cache(cached_keys: usize) -> KeyCache {
    KeyCache::new(&Limits {
        cached_keys,
        ..LIMITS
    })
}

#[test]
fn the_least_recently_used_key_goes_first_unless_it_is_pinned() {
    for slots in [1, 2, 5] {
        let (mut rng, mut cache) = (fastrand::Rng::with_seed(slots as u64), cache(slots));
        let mut pins = Vec::<(u8, Arc<CachedKey>)>::new();
        let (mut by_age, mut slot_of, mut refusals) = (Vec::new(), HashMap::new(), 0);
        for _ in 0..2000 {
            if !pins.is_empty() && rng.bool() {
                pins.swap_remove(rng.usize(..pins.len()));
                continue;
            }
            let number = rng.u8(..KEYS);
            let known = by_age.contains(&number);
            if !known {
                let missed = cache.pin(key(number, false));
                assert!(matches!(missed, Err(Error::KeyMissing)));
            }
            if !known && by_age.len() == slots {
                let is_free = |old: &u8| pins.iter().all(|(pinned, _)| pinned != old);
                let Some(oldest) = by_age.iter().position(is_free) else {
                    let refused = cache.pin(key(number, true));
                    assert!(matches!(refused, Err(Error::KeysInUse(all)) if all == slots));
                    refusals += 1;
                    continue;
                };
                by_age.remove(oldest);
            }
            let pinned = cache.pin(key(number, !known)).unwrap();
            let former_slot = slot_of.insert(number, pinned.slot);
            assert!(!known || former_slot == Some(pinned.slot));
            pins.push((number, pinned));
            by_age.retain(|old| *old != number);
            by_age.push(number);
            for number in 0..KEYS {
                let cached = cache.contains(&key(number, false));
                assert_eq!(cached, by_age.contains(&number));
            }
            let mut used = Vec::from_iter(by_age.iter().map(|number| slot_of[number]));
            used.sort_unstable();
            assert!(used.into_iter().eq(0..by_age.len()));
        }
        assert!(refusals > 0);
    }
}

#[test]
fn a_batch_pins_its_key_until_it_is_collected_or_wiped() {
    let ((_fpga, mut driver), mut cache) = (loaded(LIMITS), cache(1));
    for number in 0..3 {
        let pinned = Some(cache.pin(key(number, true)).unwrap());
        let batch = Batch {
            key: pinned,
            ..batch(1)
        };
        driver.submit(batch).unwrap();
        let next = cache.pin(key(number + 1, true));
        assert!(matches!(next, Err(Error::KeysInUse(1))));
        if number == 1 {
            driver.wipe().unwrap();
        } else {
            assert_eq!(collect(&mut driver).unwrap().0.output, [number; 16]);
        }
    }
}
