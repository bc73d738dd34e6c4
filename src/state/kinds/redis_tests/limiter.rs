use bytemuck::cast_slice;
use fastrand::Rng;
use strum::VariantArray;

use super::plain_table::PlainTable;
use super::{Rig, on_each_server, pick, utf16};
use crate::core::limiter::{
    AlgorithmKind, Ask, Caller, Correction, LimitStatus, NewOverride, Outcome, Settings,
    WAITER_HEAD, control, history_ms,
};
use crate::state::any_scope::AnyScope;
use crate::state::kinds::limiter::redis::{Answer, Decision, Operation, RedisLimiter};
use crate::state::kinds::limiter::{Limiter, LimiterSpec};
use crate::state::process::ProcessScope;
use crate::state::redis::keys;
use crate::state::table::Key;

const DAY_MS: f64 = 86_400_000.0;
const PRIORITIES: [f64; 7] = [0.0, 0.0, 0.0, 0.0, 1.0, -2.5, 1e9];
const KEYS: [Key; 3] = [None, Some(&[]), Some(&[0xD800])];

/// A grant with slots. The core only counts slots, so the test frees them when their lease expires.
#[derive(Clone)]
struct Lease {
    key: Key<'static>,
    charged_at: f64,
    costs: Vec<f64>,
    /// `None` once it has expired or been released.
    expires_at: Option<f64>,
    is_released: bool,
}

/// For each concurrency limit: its place among the limits, and the word of a record that counts its slots.
fn slot_words(spec: &LimiterSpec) -> Vec<(usize, usize)> {
    let words_before = |limit: usize| {
        let limits = spec.limits[..=limit].to_vec();
        LimiterSpec { limits, ..spec.clone() }.layout(true).record_words() - 3
    };
    let limits =
        (0..spec.limits.len()).filter(|&it| spec.limits[it].0 == AlgorithmKind::Concurrency);
    limits.map(|limit| (limit, words_before(limit))).collect()
}

/// The time of the charge and the costs of each grant in `answer`.
fn grants(operation: Operation, answer: &Answer, limits: usize) -> Vec<(f64, Vec<f64>)> {
    match (operation, answer) {
        (Operation::Take { costs, .. }, Answer::Decision(it)) if it.refusal.is_none() => {
            vec![(it.decided_at, costs.to_vec())]
        }
        (Operation::Serve(ask), Answer::Served(served)) => {
            let waiters = ask.waiters.chunks(WAITER_HEAD + limits).zip(&served.outcomes);
            let grant = |(waiter, outcome): (&[f64], &Outcome)| match *outcome {
                Outcome::Granted { charged_at, .. } => {
                    Some((charged_at, waiter[WAITER_HEAD..].to_vec()))
                }
                Outcome::Refused(_) => None,
            };
            waiters.filter_map(grant).collect()
        }
        _ => Vec::new(),
    }
}

fn settings(random: &mut Rng, kind: AlgorithmKind) -> Settings {
    let burst = pick(random, &[1.0, 2.5, 5.0, 5.0, 20.0, 0.0, f64::INFINITY]);
    Settings {
        limit: pick(random, &[1.0, 3.0, 3.0, 10.0, 10.0, 0.7, 0.0, f64::INFINITY]),
        period_ms: pick(random, &[100.0, 100.0, 333.3, 1000.0, 7.0, 30.0 * DAY_MS, f64::INFINITY]),
        burst: if kind.is_window() || kind == AlgorithmKind::Concurrency { 0.0 } else { burst },
        initial: pick(random, &[burst, burst, 0.0, 7.0]),
    }
}

fn expected(core: &mut Limiter<PlainTable>, key: Key, operation: Operation, now: f64) -> Answer {
    let clock = || now;
    match operation {
        Operation::Take { caller, costs } => {
            let mut statuses = vec![LimitStatus::default(); costs.len()];
            let refusal = core.take(key, costs, caller, &mut statuses, clock).unwrap();
            return Answer::Decision(Decision {
                refusal,
                statuses,
                costs: costs.to_vec(),
                decided_at: now,
            });
        }
        Operation::Peek { caller, costs } => {
            let mut statuses = vec![LimitStatus::default(); costs.len()];
            let refusal = core.peek(key, costs, caller, &mut statuses, clock).unwrap();
            return Answer::Decision(Decision {
                refusal,
                statuses,
                costs: costs.to_vec(),
                decided_at: now,
            });
        }
        Operation::Serve(ask) => return Answer::Served(core.serve(key, ask, clock).unwrap()),
        Operation::Adjust(costs) => core.adjust(key, costs, clock),
        Operation::Correct(correction) => core.correct(key, correction, clock),
        Operation::LowerTo(remaining) => core.lower_to(key, remaining, clock),
        Operation::Pause { ms } => core.pause(key, ms, clock),
        Operation::Reset => core.reset(key, clock),
        Operation::GiveUpTurn { since } => core.give_up_turn(key, since, clock),
        Operation::Configure(changes) => core.configure(
            |all| all.iter_mut().zip(changes).for_each(|(old, &change)| old.change(change)),
            clock,
        ),
        Operation::Override { new, .. } => core.set_override(key, new, clock),
        Operation::ReadUse => return Answer::Use(core.use_of(key, clock).unwrap()),
        Operation::Start | Operation::ListOverrides { .. } | Operation::KeepRecords { .. } => {
            unreachable!()
        }
    }
    .unwrap();
    Answer::Done
}

/// Returns how many takes were refused and granted, and how many leases expired, were released, and
/// were released too late or again.
///
/// With `is_plain`, there is one rate and most calls are takes, so that `plain_takes.lua` decides most batches.
fn compare(rig: &mut Rig, seed: u64, is_plain: bool) -> [usize; 5] {
    let random = &mut Rng::with_seed(seed);
    let count = if is_plain { 1 } else { pick(random, &[1, 1, 1, 2, 3]) };
    let choices = if is_plain { &AlgorithmKind::RATES } else { AlgorithmKind::VARIANTS };
    let kinds: Vec<_> = (0..count).map(|_| pick(random, choices)).collect();
    let limits = kinds.iter().map(|&kind| (kind, settings(random, kind))).collect();
    let mut now = pick(random, &[0.0, 1.8e12]);
    let name = utf16(&seed.to_string());
    let segments = (0..count).map(|_| pick(random, &[10, 10, 1, 100])).collect();
    let reserved_share = if is_plain { 0.0 } else { pick(random, &[0.0, 0.0, 0.3]) };
    let spec = LimiterSpec {
        kind: "kind".into(),
        limits,
        segments,
        reserved_share,
        lease_ms: [400.0, 5000.0, f64::INFINITY][seed as usize % 3],
        shard: None,
        max_keys: 10,
    };
    let twin = rig.scope.open::<RedisLimiter>(&name, &spec, Some(now)).unwrap();
    twin.borrow_mut().ask(None, Operation::Start, Some(now)).unwrap();
    rig.answers::<Answer>();
    let layout = spec.layout(true);
    let (control, record_words) = (vec![0; control::words(count)], layout.record_words());
    let table = PlainTable { control, record_words, ..PlainTable::default() };
    let mut core = Limiter::new(layout, table, || now).unwrap().among_other_windows();
    // The two tests run at once, so each has a scope of its own.
    let overrides = ProcessScope::open(&format!("twin's overrides, plain: {is_plain}"));
    overrides.remove();
    core.follow_overrides(AnyScope::Process(overrides), "twin", "kind").unwrap();
    let operations = if seed.is_multiple_of(2) { 50 } else { 54 };
    let (mut times, mut outcomes) = (vec![now], [0; 5]);
    let (slots, mut leases) = (slot_words(&spec), Vec::<Lease>::new());
    let with_slots = |mut values: Vec<f64>, change: fn(f64) -> f64| {
        slots.iter().for_each(|&(limit, _)| values[limit] = change(values[limit]));
        values
    };

    for _ in 0..60 {
        let (mut steps, mut configured) = (Vec::new(), false);
        // Only a lease whose answer has come can be released.
        let answered = leases.len();
        for _ in 0..pick(random, &[1, 1, 4, 20]) {
            now += pick(random, &[0.0, 0.0, 0.0, 0.25, 1.0, 10.0, 33.33, 100.0, 1100.0, -3.0]);
            now = now.max(0.0) + if random.u8(..) == 0 { 61_000.0 } else { 0.0 };
            let each = |random: &mut Rng, choices: &[f64]| -> Vec<f64> {
                (0..count).map(|_| pick(random, choices)).collect()
            };
            let costs =
                &with_slots(each(random, &[1.0, 1.0, 1.0, 0.0, 0.1, 2.0, 4.0, 50.0]), f64::ceil);
            let corrections = with_slots(each(random, &[-1.0, -0.5, -30.0, 0.0, 2.0]), |_| 0.0);
            let actual = &with_slots(each(random, &[0.0, 0.0, 0.5, 3.0]), |_| 0.0);
            let remaining = &with_slots(actual.clone(), |_| f64::INFINITY);
            let rates = &with_slots(costs.clone(), |_| 0.0);
            let released = (answered > 0)
                .then(|| leases[random.usize(answered.saturating_sub(4)..answered)].clone());
            let charged_at = now - pick(random, &[0.0, 1.0, 40.0, 2000.0]);
            let mut changes: Vec<_> = kinds.iter().map(|&kind| settings(random, kind)).collect();
            for number in bytemuck::cast_slice_mut::<_, f64>(&mut changes) {
                *number = pick(random, &[*number, f64::NAN]);
            }
            let no_changes = vec![bytemuck::cast([f64::NAN; 4]); count];
            let since = pick(random, &times[times.len().saturating_sub(3)..]);
            let mut waiters = Vec::new();
            for _ in 0..pick(random, &[1, 1, 3, 12]) {
                waiters.push(pick(random, &[f64::INFINITY, f64::INFINITY, 500.0, 20.0, -1.0]));
                waiters.push(pick(random, &PRIORITIES));
                let costs = each(random, &[1.0, 1.0, 1.0, 1.0, 0.0, 0.1, 2.0, 50.0]);
                waiters.extend(with_slots(costs, f64::ceil));
            }
            let horizon_ms = pick(random, &[0.0, 12.5, 400.0]);
            let ask = Ask {
                horizon_ms,
                renew_ms: pick(random, &[1000.0, 40_020.5]),
                ..Ask::now(None, &waiters)
            };
            let mut key = pick(random, &KEYS);
            let choice = if is_plain && random.u8(..10) > 0 { 0 } else { random.u8(..operations) };
            let operation = match choice {
                0..15 => Operation::Take { caller: Caller::of(pick(random, &PRIORITIES)), costs },
                15..19 => match &released {
                    Some(lease) if random.u8(..4) > 0 => {
                        key = lease.key;
                        Operation::Correct(Correction {
                            charged_at: lease.charged_at,
                            charged: &lease.costs,
                            actual,
                        })
                    }
                    _ => Operation::Correct(Correction { charged_at, charged: rates, actual }),
                },
                19 => Operation::LowerTo(remaining),
                20..22 => Operation::Peek {
                    caller: pick(random, &[Caller::Direct, Caller::BehindQueue]),
                    costs,
                },
                22..25 => Operation::Take { caller: Caller::BehindQueue, costs },
                25..30 => {
                    times.push(now);
                    Operation::Serve(ask)
                }
                30..38 => Operation::Serve(Ask { since: Some(since), ..ask }),
                38..42 => Operation::Adjust(&corrections),
                42 => Operation::Pause { ms: pick(random, &[0.0, 15.5, 400.0]) },
                43..45 => Operation::Reset,
                45..47 => {
                    (key, configured) = (None, true);
                    Operation::Configure(&changes)
                }
                47..50 => Operation::GiveUpTurn { since },
                50 => Operation::ReadUse,
                _ => {
                    configured = true;
                    let ttl_ms = pick(random, &[0.0, 0.0, 50.0, 1500.5, f64::INFINITY]);
                    let changes = if ttl_ms == 0.0 { &no_changes } else { &changes };
                    let layout = spec.layout(true);
                    let history_ms =
                        history_ms(layout.base().in_force(&core.table.control).settings);
                    Operation::Override { new: NewOverride { changes, ttl_ms }, history_ms }
                }
            };
            twin.borrow_mut().ask(key, operation, Some(now)).unwrap();
            let step = format!("seed {seed}: {operation:?} on {key:?} at {now}");
            let mut free = |lease: &mut Lease| {
                let (record, _) = core.table.records.get_mut(&key.map(<[u16]>::to_vec)).unwrap();
                for &(limit, word) in &slots {
                    record[word] = (f64::from_bits(record[word]) - lease.costs[limit]).to_bits();
                }
                lease.expires_at = None;
            };
            let expired_before = outcomes[2];
            for lease in leases.iter_mut().filter(|lease| lease.key == key) {
                if lease.expires_at.is_some_and(|at| at <= now) {
                    free(lease);
                    outcomes[2] += 1;
                }
            }
            let (mut for_core, rates_charged) = (operation, &mut Vec::new());
            if let Operation::Correct(correction) = operation {
                let is_equal = |it: &&mut Lease| {
                    (it.key, it.charged_at, it.is_released) == (key, correction.charged_at, false)
                        && slots
                            .iter()
                            .all(|&(limit, _)| it.costs[limit] == correction.charged[limit])
                };
                *rates_charged = with_slots(correction.charged.to_vec(), |_| 0.0);
                let mut lease = leases[..answered].iter_mut().find(is_equal);
                lease.iter_mut().for_each(|it| it.is_released = true);
                match lease.filter(|it| it.expires_at.is_some()) {
                    Some(lease) => {
                        free(lease);
                        outcomes[3] += 1;
                    }
                    None => outcomes[4] += usize::from(rates_charged != correction.charged),
                }
                for_core = Operation::Correct(Correction { charged: rates_charged, ..correction });
            }
            let answer = expected(&mut core, key, for_core, now);
            for (charged_at, costs) in grants(operation, &answer, count) {
                if slots.iter().any(|&(limit, _)| costs[limit] > 0.0) {
                    let expires_at = Some(now + spec.lease_ms);
                    leases.push(Lease { key, charged_at, costs, expires_at, is_released: false });
                }
            }
            steps.push((step.clone(), answer));
            // A batch that only reads stores nothing, and timing decides which calls share a batch. A peek
            // makes sure that the expired leases leave the stored ledger.
            let may_only_read =
                matches!(operation, Operation::ReadUse | Operation::Override { .. });
            if may_only_read && outcomes[2] > expired_before {
                let peek = Operation::Peek { caller: Caller::Direct, costs };
                twin.borrow_mut().ask(key, peek, Some(now)).unwrap();
                steps.push((step, expected(&mut core, key, peek, now)));
            }
        }

        let answers = rig.answers::<Answer>();
        assert_eq!(answers.len(), steps.len());
        for (got, (step, answer)) in answers.into_iter().zip(steps) {
            assert_eq!(got, answer, "{step}");
            if let Answer::Decision(decision) = got {
                outcomes[usize::from(decision.refusal.is_none())] += 1;
            }
        }
        compare_stored(rig, &name, &mut core.table, &slots, configured, seed);
    }
    outcomes
}

fn compare_stored(
    rig: &mut Rig,
    name: &[u16],
    table: &mut PlainTable,
    slots: &[(usize, usize)],
    configured: bool,
    seed: u64,
) {
    let control_key = keys::control(&utf16("polly:"), name);
    let (control, control_left_ms) = rig.stored(&control_key).unwrap();
    let (generation, rest) = control["kind\0".len()..].split_at(8);
    assert_eq!(&rest[8..], cast_slice::<_, u8>(&table.control), "seed {seed}");
    for key in KEYS {
        let stored = rig.stored(&keys::record(&control_key, key));
        let live = stored.filter(|(record, _)| record.starts_with(generation));
        let wanted = table.records.get_mut(&key.map(<[u16]>::to_vec));
        let numbers = |bytes: &[u8]| bytemuck::pod_collect_to_vec::<_, f64>(bytes);
        // The slots held are in the ledger, after its four other numbers.
        let ledger = rig.stored(&[&keys::record(&control_key, key), keys::LEASES_SUFFIX].concat());
        let with_held = |mut record: Vec<f64>| {
            for (index, &(_, word)) in slots.iter().enumerate() {
                record[word] = ledger.as_ref().map_or(0.0, |(bytes, _)| numbers(bytes)[4 + index]);
            }
            record
        };
        assert_eq!(
            live.as_ref().map(|(record, _)| with_held(numbers(&record[8..]))),
            wanted.as_ref().map(|(record, _)| numbers(cast_slice(record))),
            "seed {seed}, {key:?}"
        );
        let (Some((_, left_ms)), Some((_, owed_ms))) = (live, wanted) else { continue };
        assert!(left_ms <= control_left_ms, "seed {seed}");
        // A script works out expiries at the end of its batch, under the settings of that moment.
        // A record does not last for its slots, as it does in the core.
        if configured || (!slots.is_empty() && owed_ms.is_infinite()) {
            *owed_ms = f64::NAN;
        }
        if key.is_some() && !owed_ms.is_nan() {
            let wanted_ms = *owed_ms + DAY_MS;
            assert!(
                (wanted_ms - 60_000.0..=wanted_ms + 1.0).contains(&left_ms),
                "seed {seed}: {left_ms} for {owed_ms}"
            );
        }
    }
}

#[test]
fn the_script_decides_and_stores_as_the_core_does() {
    on_each_server(|rig| {
        let outcomes: Vec<_> = (0..120).map(|seed| compare(rig, seed, false)).collect();
        for (outcome, least) in [3000, 3000, 50, 20, 20].into_iter().enumerate() {
            let count = outcomes.iter().map(|counts| counts[outcome]).sum::<usize>();
            assert!(count > least, "{count} of outcome {outcome}");
        }
    });
}

#[test]
fn plain_takes_are_decided_and_stored_as_the_core_does() {
    on_each_server(|rig| {
        let outcomes: Vec<_> = (0..160).map(|seed| compare(rig, seed, true)).collect();
        for outcome in 0..2 {
            let count = outcomes.iter().map(|counts| counts[outcome]).sum::<usize>();
            assert!(count > 10_000, "{count} of outcome {outcome}");
        }
    });
}
