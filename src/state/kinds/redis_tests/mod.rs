//! Each script against its core, on real servers: `redis-server`, and `VALKEY_SERVER` if that is set.

mod breaker;
mod budget;
mod format;
mod limiter;
mod plain_table;
mod status;
mod votes;

use std::io::Write;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use crate::state::redis::endpoint::{self, Address};
use crate::state::redis::{Event, Options, RedisScope, WhenUnavailable};

const PATIENCE: Duration = Duration::from_secs(60);

/// A server of its own, a scope on it that never answers from a copy, and a plain connection.
struct Rig {
    scope: RedisScope,
    woken: Receiver<()>,
    plain: redis::Connection,
    _server: Server,
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn on_each_server(test: impl Fn(&mut Rig)) {
    for program in ["redis-server".to_owned()].into_iter().chain(std::env::var("VALKEY_SERVER")) {
        if Command::new(&program).arg("--version").output().is_ok() {
            test(&mut Rig::start(&program));
        } else {
            assert!(std::env::var("CI").as_deref() != Ok("true"), "{program} is not installed");
            // Not `eprintln`, whose output the test runner hides.
            writeln!(std::io::stderr(), "skipped: {program} is not installed").unwrap();
        }
    }
}

impl Rig {
    fn start(program: &str) -> Self {
        let (server, address, plain) =
            (0..10).find_map(|_| launch(program)).expect("no server started");
        let options = Options {
            seeds: vec![endpoint::Server::new(address).into()],
            heartbeat: None,
            prefix: utf16("polly:"),
            timeout: PATIENCE,
            max_staleness_ms: 0.0,
            when_unavailable: WhenUnavailable::Reject,
        };
        let (wake, woken) = channel();
        let scope =
            RedisScope::connect(options, move || wake.send(()).unwrap_or_default()).unwrap();
        Self { scope, woken, plain, _server: server }
    }

    /// Waits for every request to come back, and fails unless each has an answer.
    fn answers<A: 'static>(&mut self) -> Vec<A> {
        let mut events = Vec::new();
        while self.scope.is_busy() {
            self.woken.recv_timeout(PATIENCE).unwrap();
            events.extend(std::iter::from_fn(|| self.scope.next_event()));
        }
        let answer = |event| match event {
            Event::Settled(_, Ok(answer)) => *answer.downcast().unwrap(),
            other => panic!("{other:?}"),
        };
        events.into_iter().map(answer).collect()
    }

    /// A key's value, and the milliseconds that it has left, which are infinite if it does not expire.
    fn stored(&mut self, key: &[u8]) -> Option<(Vec<u8>, f64)> {
        let (value, left): (Option<Vec<u8>>, i64) =
            redis::pipe().get(key).pttl(key).query(&mut self.plain).unwrap();
        Some((value?, if left < 0 { f64::INFINITY } else { left as f64 }))
    }
}

/// `None` if another process took the port first.
fn launch(program: &str) -> Option<(Server, Address, redis::Connection)> {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let mut command = Command::new(program);
    command.args(["--bind", "127.0.0.1", "--port", &port, "--save", ""]).stdout(Stdio::piped());
    let mut server = Server(command.current_dir(std::env::temp_dir()).spawn().unwrap());
    let log = std::io::BufReader::new(server.0.stdout.as_mut().unwrap());
    std::io::BufRead::lines(log)
        .find(|line| line.as_ref().unwrap().contains("Ready to accept"))?
        .ok()?;
    let url = format!("redis://127.0.0.1:{port}");
    let plain = redis::Client::open(&*url).unwrap().get_connection().unwrap();
    Some((server, Address::Tcp { host: "127.0.0.1".into(), port: port.parse().unwrap() }, plain))
}

fn utf16(text: &str) -> Vec<u16> {
    text.encode_utf16().collect()
}

fn pick<T: Copy>(random: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}
