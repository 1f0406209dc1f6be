//! 50 clients make 1,000,000 calls to 20 children, one of which is killed every second.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::clients::{Piped, call};
use crate::report::heading;
use crate::site::{Site, descriptors, echo_server, memory, tree};

const CLIENTS: u64 = 50;
const CHILDREN: u64 = 20;
const CALLS: u64 = 1_000_000;
const IN_FLIGHT: u64 = 8;
/// Paces the clients, so that the run sees some hundred kills.
const PAUSE: Duration = Duration::from_millis(40);

pub fn run() {
    let site =
        Site::new(&String::from_iter((0..CHILDREN).map(|it| echo_server(&format!("s{it}"), 2))));
    let clients: Vec<_> = (0..CLIENTS).map(|_| site.client()).collect();
    let (daemon, answered, start) = (site.daemon(), &AtomicU64::new(0), Instant::now());
    let (mut outcomes, mut kills, mut seen) = (BTreeMap::<String, u64>::new(), 0, BTreeSet::new());
    heading(&["Calls answered", "Daemon, MB", "Descriptors"]);
    std::thread::scope(|threads| {
        let drivers: Vec<_> = (0..)
            .zip(clients)
            .map(|(number, it)| threads.spawn(move || drive(it, number, answered)))
            .collect();
        let mut random = fastrand::Rng::with_seed(1);
        while !drivers.iter().all(|driver| driver.is_finished()) {
            std::thread::sleep(Duration::from_secs(1));
            let status = site.status();
            let pids: Vec<_> = status["servers"]
                .as_array()
                .unwrap()
                .iter()
                .filter_map(|it| it["pid"].as_i64())
                .collect();
            if kills % 10 == 0 {
                println!(
                    "| {} | {:.1} | {} |",
                    answered.load(Relaxed),
                    memory(daemon),
                    descriptors(daemon)
                );
            }
            seen.extend(pids.iter().map(|pid| *pid as u32));
            let victim = Pid::from_raw(random.choice(pids).unwrap() as i32).unwrap();
            kills += u32::from(kill_process(victim, Signal::KILL).is_ok());
        }
        for (outcome, count) in drivers.into_iter().flat_map(|driver| driver.join().unwrap()) {
            *outcomes.entry(outcome).or_default() += count;
        }
    });
    seen.extend(tree(daemon));
    site.run(&["stop"]);
    std::thread::sleep(Duration::from_secs(1));
    let is_alive = |pid: &&u32| memory(**pid) > 0.0;
    let (left, rows) =
        (seen.iter().filter(is_alive).count(), site.run(&["usage", "--csv"]).lines().count() - 1);
    println!(
        "\n{outcomes:?} in {:.0?}, with {kills} kills; {rows} rows logged; {left} processes left",
        start.elapsed()
    );
    assert_eq!((outcomes.values().sum::<u64>(), left), (CALLS, 0));
}

/// Every client uses the same ids, and each reply must carry the mark of its own call.
fn drive(mut client: Piped, number: u64, answered: &AtomicU64) -> BTreeMap<String, u64> {
    let (mut random, mut outcomes) = (fastrand::Rng::with_seed(number), BTreeMap::new());
    for _ in 0..CALLS / CLIENTS / IN_FLIGHT {
        let mut open: BTreeSet<_> = (0..IN_FLIGHT).map(|_| client.next_id()).collect();
        for id in &open {
            let tool = format!("s{}__echo", random.u64(..CHILDREN));
            client.send(call(*id, &tool, &format!(r#"{{"client":{number},"id":{id}}}"#)));
        }
        while !open.is_empty() {
            let reply: Value = serde_json::from_slice(client.reply()).unwrap();
            assert!(open.remove(&reply["id"].as_u64().unwrap()), "doubled or crossed: {reply}");
            let (result, mark) = (&reply["result"], &reply["result"]["structuredContent"]);
            let outcome = match result["content"][0]["text"].as_str() {
                Some(failure) => serde_json::from_str::<Value>(failure).unwrap()["error"]
                    .as_str()
                    .unwrap()
                    .into(),
                None if mark["client"] == number && mark["id"] == reply["id"] => {
                    "echoed".to_owned()
                }
                None => panic!("crossed: {reply}"),
            };
            *outcomes.entry(outcome).or_default() += 1;
        }
        answered.fetch_add(IN_FLIGHT, Relaxed);
        std::thread::sleep(PAUSE);
    }
    outcomes
}
