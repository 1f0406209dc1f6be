//! A real PostgreSQL on loopback that lives no longer than the test process.

use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::wait_until;

const NOBODY: u32 = 65534;

/// Runs the server until stdin gives a line (stop) or ends (stop and delete). The kernel closes
/// that pipe however the tests end, so a server kept in a `static` is cleaned up too.
const WATCHDOG: &str = r#"
folder=$1; shift
{ "$@" || : >"$folder/failed"; } >>"$folder/log" 2>&1 &
read -r _; keep=$?
pid=$(head -n 1 "$folder/data/postmaster.pid") && kill -QUIT "$pid"
wait
[ "$keep" = 0 ] || rm -rf "$folder"
"#;

/// A server whose superuser is `postgres`, with the password [`Postgres::PASSWORD`].
pub struct Postgres {
    folder: TempDir,
    binaries: PathBuf,
    as_root: bool,
    port: u16,
    watchdog: Option<Child>,
}

impl Postgres {
    pub const PASSWORD: &str = "loopback-only-password";

    /// Creates a UTF-8 cluster and waits until it accepts connections.
    pub fn start() -> Self {
        let folder = tempfile::tempdir().expect("a folder for PostgreSQL");
        // PostgreSQL refuses to run as root.
        let as_root = folder.path().metadata().expect("the folder's owner").uid() == 0;
        let mut server = Self { folder, binaries: binaries(), as_root, port: 0, watchdog: None };
        server.hand_over(server.folder.path());
        let password_file = server.write_file("password", Self::PASSWORD.as_bytes());
        let output = server
            .unprivileged(&server.binaries.join("initdb"))
            .args(["-D", "data", "-U", "postgres", "-E", "UTF8", "--locale=C", "--no-sync"])
            .args(["--auth=scram-sha-256", "--pwfile"])
            .arg(password_file)
            .output()
            .expect("initdb starts");
        assert!(output.status.success(), "initdb: {}", String::from_utf8_lossy(&output.stderr));
        // Another process may take the port between our choice and the server's bind.
        for _ in 0..5 {
            let probe = TcpListener::bind("127.0.0.1:0").and_then(|socket| socket.local_addr());
            server.port = probe.expect("a free port").port();
            if server.launch() {
                return server;
            }
        }
        panic!("PostgreSQL did not start:\n{}", server.log());
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The superuser's URL for `database`. The database `postgres` always exists.
    pub fn url(&self, database: &str) -> String {
        format!("postgres://postgres:{}@127.0.0.1:{}/{database}", Self::PASSWORD, self.port)
    }

    /// Creates an empty database and returns its URL.
    pub fn create_database(&self, name: &str) -> String {
        self.psql("postgres", &format!("CREATE DATABASE \"{name}\""));
        self.url(name)
    }

    /// Runs a script in `psql`, and returns its rows: one a line, with `|` between values.
    pub fn psql(&self, database: &str, script: &str) -> String {
        let mut file = tempfile::NamedTempFile::new().expect("a file for the script");
        file.write_all(script.as_bytes()).expect("the script is written");
        let output = Command::new(self.program("psql"))
            .args(["-XqAt", "-v", "ON_ERROR_STOP=1", "-d", &self.url(database), "-f"])
            .arg(file.path())
            .env("PGCLIENTENCODING", "UTF8")
            .output()
            .expect("psql starts");
        assert!(output.status.success(), "psql: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned()
    }

    /// The path of one of PostgreSQL's programs, such as `pg_dump`.
    pub fn program(&self, name: &str) -> PathBuf {
        self.binaries.join(name)
    }

    /// Writes a file that only the server can read, such as a TLS key, and returns its path.
    pub fn write_file(&self, name: &str, contents: &[u8]) -> PathBuf {
        let path = self.folder.path().join(name);
        std::fs::write(&path, contents).expect("the file is written");
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).expect("chmod");
        self.hand_over(&path);
        path
    }

    /// Stops the server abruptly, keeping its data.
    pub fn stop(&mut self) {
        if let Some(mut watchdog) = self.watchdog.take() {
            let _ = watchdog.stdin.take().map(|mut stdin| stdin.write_all(b"\n"));
            let _ = watchdog.wait();
        }
    }

    /// Stops the server if it runs, and starts it again on the same port.
    pub fn restart(&mut self) {
        self.stop();
        assert!(self.launch(), "PostgreSQL did not restart:\n{}", self.log());
    }

    /// All that the server has logged.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    fn launch(&mut self) -> bool {
        let failed = self.folder.path().join("failed");
        let _ = std::fs::remove_file(&failed);
        let watchdog = self
            .unprivileged(Path::new("/bin/sh"))
            .args(["-c", WATCHDOG, "watchdog"])
            .arg(self.folder.path())
            .arg(self.program("postgres"))
            .args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", &self.port.to_string()])
            .args(["-c", "fsync=off", "-c", "full_page_writes=off", "-c", "shared_buffers=16MB"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Ctrl-C must not end the watchdog before it has cleaned up.
            .process_group(0)
            .spawn();
        self.watchdog = Some(watchdog.expect("sh starts"));
        let pid_file = self.folder.path().join("data/postmaster.pid");
        let ready = || {
            let status = std::fs::read_to_string(&pid_file).unwrap_or_default();
            status.lines().any(|line| line.trim() == "ready")
        };
        wait_until("PostgreSQL is ready", || failed.exists() || ready());
        let started = !failed.exists();
        if !started {
            self.stop();
        }
        started
    }

    fn unprivileged(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path());
        if self.as_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn hand_over(&self, path: &Path) {
        if self.as_root {
            chown(path, Some(NOBODY), Some(NOBODY)).expect("chown");
        }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

/// The folder of the server's programs: from PATH, from `pg_config`, or where Debian puts it.
fn binaries() -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let configured = Command::new("pg_config").arg("--bindir").output().ok();
    let configured = configured.map(|out| String::from_utf8_lossy(&out.stdout).trim().into());
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    std::env::split_paths(&path)
        .chain(configured)
        .chain(versions.map(|version| version.path().join("bin")))
        .find(|folder| ["initdb", "postgres", "psql"].iter().all(|name| folder.join(name).exists()))
        .expect("PostgreSQL's server is not installed (on Debian: apt-get install postgresql)")
}

#[test]
fn data_survives_a_restart_and_nothing_survives_a_drop() {
    let mut server = Postgres::start();
    server.create_database("kept");
    server.psql("kept", "CREATE TABLE t AS SELECT 1 AS a, 'é' AS b");
    server.restart();
    assert_eq!(server.psql("kept", "TABLE t"), "1|é");
    let folder = server.folder.path().to_owned();
    drop(server);
    assert!(!folder.exists());
}
