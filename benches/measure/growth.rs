//! The same work at the usual size, ten times and a hundred times that.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::clients::{Piped, timed};
use crate::report::{heading, median, percentile};
use crate::site::{Site, echo_server, memory};

const TOOLS_OF_EACH: usize = 10;

pub fn run() {
    heading(&[
        "Servers, tools, clients",
        "Discovery, ms",
        "Launch, ms",
        "Call, µs",
        "List, ms",
        "Search, ms",
        "Reload, ms",
        "Daemon, MB",
    ]);
    [(10, 5), (100, 50), (1000, 500)].into_iter().for_each(at_size);
    beside_large_results();
}

fn at_size((servers, clients): (usize, usize)) {
    let config: String =
        (0..servers).map(|it| echo_server(&format!("s{it}"), TOOLS_OF_EACH)).collect();
    let config = config + "[profiles.search]\nmode = 'search'\n";
    let (site, tools) = (Site::new(&config), servers * TOOLS_OF_EACH);
    let discovery = timed(|| {
        let mut client = site.client();
        while client.tool_count() < tools {}
    });
    let launch = median((0..5).map(|_| {
        site.run(&["stop"]);
        timed(|| {
            let mut client = site.client();
            client.list();
            client
        })
    }));
    let mut clients: Vec<_> = (0..clients).map(|_| site.client()).collect();
    let client = &mut clients[0];
    assert_eq!(client.tool_count(), tools);
    let call = 1000.0 * median((0..20_000).map(|_| timed(|| client.echo("s0__echo"))));
    let list = median((0..31).map(|_| timed(|| client.list().len())));
    let mut searcher = Piped::start(&mut site.command(&["stdio", "--profile", "search"]));
    let query =
        r#"{"query":"create a calendar message for the user's project and list the files"}"#;
    let search = median(
        (0..101).map(|_| timed(|| assert!(searcher.call("search_tools", query).len() > 1000))),
    );
    let reload = median((1..8).map(|minutes| {
        std::fs::write(
            site.path("config.toml"),
            format!("{config}[usage]\nretention = '{minutes}d'"),
        )
        .unwrap();
        timed(|| site.run(&["reload"]))
    }));
    println!(
        "| {servers}, {tools}, {} | {:.0} | {launch:.1} | {call:.1} | {list:.2} | {search:.2} | {reload:.1} | {:.1} |",
        clients.len(),
        median([discovery]),
        memory(site.daemon()),
    );
}

fn beside_large_results() {
    let site = Site::new(&(echo_server("a", 2) + &echo_server("b", 2)));
    let (mut small, mut large, is_done) = (site.client(), site.client(), AtomicBool::new(false));
    small.echo("a__echo");
    let times: Vec<_> = std::thread::scope(|threads| {
        threads.spawn(|| {
            while !is_done.load(Relaxed) {
                large.call("b__big", "{}");
            }
        });
        let paced = |_| {
            std::thread::sleep(Duration::from_millis(1));
            timed(|| small.echo("a__echo"))
        };
        let times = (0..3000).map(paced).collect();
        is_done.store(true, Relaxed);
        times
    });
    let (p50, p99) = (percentile(&times, 50), percentile(&times, 99));
    println!("\nSmall calls beside a stream of 4 MB results: p50 {p50:.0} µs, p99 {p99:.0} µs");
}
