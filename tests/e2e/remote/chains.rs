//! One mcpvisor as the server of another.

use serde_json::json;

use super::mock::{Mock, Request};
use super::{echo, far};
use crate::harness::{
    BINARY, Output, Running, Scratch, assert_contains, child_server, run, wait_until,
};

/// A daemon that listens, with the scriptable child as `own`.
struct Machine {
    scratch: Scratch,
    address: String,
    _daemon: Running,
}

impl Machine {
    fn open() -> Self {
        Self::start(Scratch::new(""), "auth = 'none'")
    }

    fn start(scratch: Scratch, http: &str) -> Self {
        let own = child_server("own", &[]);
        scratch.write_config(&format!("[http]\nlisten = '127.0.0.1:0'\n{http}\n{own}"));
        let daemon = scratch.daemon();
        wait_until("the daemon listens", || scratch.status().daemon.http.is_some());
        Self { address: scratch.status().daemon.http.unwrap(), scratch, _daemon: daemon }
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    fn add(&self, other: &Self, path: &str) -> Output {
        self.scratch.run(&["mcp", "add", "far", "--url", &other.url(path), "--yes"])
    }

    fn append(&self, config: &str) {
        self.scratch.write_config(&(self.scratch.read_config() + config));
        self.scratch.reload();
    }

    fn has_refused_a_loop(&self) -> bool {
        self.scratch.server("far").last_error.is_some_and(|it| it.contains("makes a loop"))
    }
}

#[test]
fn a_laptop_uses_the_home_server_over_every_transport() {
    let home = Machine::start(Scratch::new(""), "");
    let token = home.scratch.run(&["token", "add", "laptop"]).success().stdout;
    let header = format!("headers = {{ Authorization = 'Bearer {}' }}\n", token.trim());
    let ways = [("a", "/mcp", "auto"), ("b", "/mcp", "2025-11-25"), ("c", "/sse", "auto")];
    for (newcomer, path, protocol) in ways {
        let laptop =
            Scratch::new(&format!("{}{header}protocol = '{protocol}'", far(&home.url(path))));
        let mut client = laptop.raw_client();
        client.initialize("2025-11-25", json!({"elicitation": {}}));
        wait_until("it is listed", || client.tool_names().contains(&"far__own__ask".into()));

        let form = json!({"message": "?", "requestedSchema": {"type": "object", "properties": {}}});
        let arguments = json!({"method": "elicitation/create", "params": form});
        let id =
            client.send("tools/call", json!({"name": "far__own__ask", "arguments": arguments}));
        let asked = client.notification("elicitation/create");
        client
            .write(&json!({"jsonrpc": "2.0", "id": asked["id"], "result": {"action": "decline"}}));
        assert_contains(&client.response(id).to_string(), "decline");

        home.append(&child_server(newcomer, &[]));
        let new = format!("far__{newcomer}__pid");
        wait_until("the laptop has the new tool", || client.tool_names().contains(&new));
    }

    let stranger = Scratch::new("");
    let added = stranger.run(&["mcp", "add", "far", "--url", &home.url("/mcp"), "--no-browser"]);
    assert_contains(&added.exits(1).stderr, "--header");
}

#[test]
fn a_private_authority_is_trusted_only_when_it_is_named() {
    let scratch = Scratch::new("");
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=home \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false -keyout key -out cert";
    run(scratch.program("openssl").args(arguments.split_whitespace()), "").success();
    let home = Machine::start(scratch, "auth = 'none'\ntls_cert = '~/cert'\ntls_key = '~/key'");
    let server = far(&home.url("/mcp/servers/own").replace("http:", "https:"));
    let refused = Scratch::new(&server).run(&["mcp", "test", "far"]).exits(1);
    assert_contains(&refused.stderr, "set SSL_CERT_FILE");

    let env = format!("env = {{ SSL_CERT_FILE = {} }}", json!(home.scratch.path("cert")));
    Scratch::new(&(server + &env)).run(&["call", "far__pid"]).success();
}

#[test]
fn a_clients_token_never_travels_upstream() {
    let mock = Mock::start(Request::serve_stateless);
    let home = Machine::start(Scratch::new(""), "");
    home.append(&far(&mock.url()));
    let token = home.scratch.run(&["token", "add", "laptop"]).success().stdout;
    let header = format!("headers = {{ Authorization = 'Bearer {}' }}", token.trim());
    let laptop = Scratch::new(&(far(&home.url("/mcp/servers/far")) + &header));
    echo(&mut laptop.client(), "hello");
    assert!(!format!("{:?}", mock.all()).contains(token.trim()));
}

#[test]
fn a_daemon_cannot_add_itself() {
    let machine = Machine::open();
    assert_contains(&machine.add(&machine, "/mcp").exits(1).stderr, "makes a loop");
    machine.append(&far(&machine.url("/mcp/servers/far")));
    wait_until("the loop is refused", || machine.has_refused_a_loop());

    let scratch = Scratch::new("");
    let home = json!(scratch.home.explicit);
    scratch.write_config(&format!(
        "[servers.far]\ncommand = {}\nargs = ['stdio']\nenv = {{ MCPVISOR_HOME = {home} }}",
        json!(BINARY)
    ));
    assert_contains(&scratch.run(&["mcp", "test", "far"]).exits(1).stderr, "makes a loop");
}

#[test]
fn the_link_that_closes_a_ring_is_refused() {
    let [a, b, c] = [(); 3].map(|()| Machine::open());
    b.add(&c, "/mcp").success();
    assert_contains(&c.add(&b, "/mcp").exits(1).stderr, "makes a loop");
    a.add(&b, "/mcp").success();
    assert_contains(&c.add(&a, "/mcp").exits(1).stderr, "makes a loop");
    a.scratch.run(&["call", "far__far__own__pid"]).success();

    // This part of `a` does not lead back to `c`.
    c.add(&a, "/mcp/servers/own").success();
    a.scratch.run(&["mcp", "test", "far"]).success();
    c.scratch.run(&["call", "far__pid"]).success();
}

#[test]
fn a_loop_that_is_written_at_both_ends_at_once_is_broken() {
    let [a, b] = [(); 2].map(|()| Machine::open());
    a.append(&far(&b.url("/mcp")));
    b.append(&far(&a.url("/mcp")));
    wait_until("the loop is refused", || a.has_refused_a_loop() || b.has_refused_a_loop());
    for machine in [a, b] {
        machine.scratch.wait_for_server("own", |it| it.tools.is_some());
        let names = machine.scratch.client().tool_names();
        assert!(names.contains(&"own__pid".into()));
        assert!(!names.iter().any(|name| name.starts_with("far__far__")), "{names:?}");
    }
}
