//! The catalogue on disk: a disposable cache of listings, and the durable record of names.

use std::fs;
use std::path::PathBuf;

use super::{Listing, Names, Owned};
use crate::files::{self, Durability};
use crate::home::Home;
use crate::problem::{Context, Result};

fn cache(home: &Home, server: &str) -> PathBuf {
    home.state.join("cache").join(format!("{server}.json"))
}

pub fn load_listing(home: &Home, server: &str) -> Option<Listing> {
    Listing::decode(fs::read(cache(home, server)).ok()?)
}

pub fn save_listing(home: &Home, server: &str, listing: &Listing) -> Result<()> {
    files::replace(&cache(home, server), &listing.encode(), Durability::Disposable)
}

/// Servers that were removed keep their names too, so that none comes to mean another tool.
pub fn load_names(home: &Home) -> Names {
    let mut names = Names::default();
    let folder = fs::read_dir(home.state.join("names")).into_iter().flatten().flatten();
    let mut paths: Vec<_> = folder.map(|entry| entry.path()).collect();
    paths.sort();
    for path in paths {
        let Some(server) = path.file_name().and_then(|it| it.to_str()?.strip_suffix(".json"))
        else {
            continue;
        };
        if let Some(owned) = fs::read(&path).ok().and_then(|bytes| Owned::decode(&bytes)) {
            names.restore(server.into(), owned);
        } else {
            let aside = path.with_extension("json.unreadable");
            tracing::warn!("cannot read {}; it is kept as {}", path.display(), aside.display());
            let _ = fs::rename(&path, aside);
        }
    }
    names
}

pub fn save_names(home: &Home, server: &str, owned: &Owned) -> Result<()> {
    let path = home.state.join("names").join(format!("{server}.json"));
    files::replace(&path, &serde_json::to_vec(owned).cannot("encode names")?, Durability::Synced)
}
