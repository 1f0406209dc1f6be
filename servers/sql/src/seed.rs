//! Creates the demo shop.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use rusqlite::Connection;

pub fn create(path: &Path) -> Result<(), String> {
    let shown = path.display();
    // Claiming the name first leaves no moment in which another's file could be overwritten.
    File::create_new(path).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => format!("{shown} already exists; choose another name"),
        _ => format!("cannot create {shown}: {error}"),
    })?;
    // A relative name that starts with `file:` would be read as a URI.
    let filled = Connection::open(Path::new(".").join(path))
        .and_then(|database| database.execute_batch(include_str!("seed.sql")));
    filled.map_err(|error| {
        let _ = std::fs::remove_file(path);
        format!("cannot write {shown}: {error}")
    })
}
