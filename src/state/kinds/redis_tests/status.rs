//! What an operator does to a limiter without knowing its settings.

use super::*;
use crate::core::limiter::{AlgorithmKind, Caller, Reason, Settings};
use crate::state::kinds::limiter::LimiterSpec;
use crate::state::kinds::limiter::redis::{Answer, Operation, RedisLimiter};
use crate::state::status::redis::RedisReader;

const DAY_MS: f64 = 86_400_000.0;
const CONTROL: &[u8] = b"polly:v1:{api}";
const RECORD: &[u8] = b"polly:v1:{api}:key:ada";

impl Rig {
    /// Asks for the one permit that the key has in 30 days, and returns why it was refused.
    fn take_monthly_permit(&mut self) -> Option<Reason> {
        let settings = Settings { limit: 1.0, period_ms: 30.0 * DAY_MS, burst: 0.0, initial: 0.0 };
        let spec = LimiterSpec {
            kind: "fixedWindow".into(),
            limits: vec![(AlgorithmKind::FixedWindow, settings)],
            segments: vec![1],
            reserved_share: 0.0,
            lease_ms: 0.0,
            shard: None,
            max_keys: 1,
        };
        let limiter = self.scope.open::<RedisLimiter>(&utf16("api"), &spec, None).unwrap();
        let take = Operation::Take { caller: Caller::Direct, costs: &[1.0] };
        limiter.borrow_mut().ask(Some(&utf16("ada")), take, None).unwrap();
        match &self.answers()[..] {
            [Answer::Decision(decision)] => decision.refusal.map(|refusal| refusal.reason),
            other => panic!("{other:?}"),
        }
    }

    fn pause_record(&mut self, ms: f64) {
        let link = self.scope.background();
        let reader = RedisReader { link: link.clone(), prefix: self.scope.prefix().to_vec() };
        let (done, outcome) = channel();
        link.spawn(async move {
            done.send(reader.pause_record("api", &utf16("ada"), ms).await.ok()).unwrap();
        });
        assert_eq!(outcome.recv_timeout(PATIENCE).unwrap(), Some(true));
    }

    fn days_left(&mut self) -> [f64; 2] {
        [CONTROL, RECORD].map(|key| (self.stored(key).unwrap().1 / DAY_MS).round())
    }
}

#[test]
fn a_pause_keeps_the_record_as_long_as_its_debt_and_its_pause() {
    on_each_server(|rig| {
        assert_eq!(rig.take_monthly_permit(), None);
        rig.pause_record(0.0);
        assert_eq!(rig.days_left(), [30.0; 2]);
        assert_eq!(rig.take_monthly_permit(), Some(Reason::Limit));

        for (pause_days, days_left) in [(90.0, 91.0), (1.0, 91.0), (f64::INFINITY, f64::INFINITY)] {
            rig.pause_record(pause_days * DAY_MS);
            assert_eq!(rig.days_left(), [days_left; 2]);
            assert_eq!(rig.take_monthly_permit(), Some(Reason::Paused));
        }
    });
}
