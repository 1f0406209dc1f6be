//! Turns a server's `sandbox` into the paths that it may reach, or says why it must not start.

mod runtime;

use std::path::{Path, PathBuf};

use super::keeper::{Plan, is_engine};
use crate::files::follow_links;
use crate::home::Home;
use crate::os::sandbox::Confinement;
use crate::problem::{Context, Problem, Result};

const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

/// The folders that only this server uses.
pub struct Private {
    /// Its `HOME`, and so the place of its package caches.
    pub home: PathBuf,
    /// Its `TMPDIR`, which the keeper makes for one run.
    pub temp: PathBuf,
    /// A built-in server's data.
    pub data: Option<PathBuf>,
}

impl Private {
    pub fn variables(&self, network: bool) -> Vec<(String, String)> {
        let folders = [("HOME", &self.home), ("TMPDIR", &self.temp)];
        let mut variables =
            folders.map(|(name, it)| (name.into(), it.display().to_string())).to_vec();
        if !network {
            // They then use their cache, or fail at once instead of retrying for a minute.
            variables
                .extend(["npm_config_offline", "UV_OFFLINE"].map(|it| (it.into(), "true".into())));
        }
        variables
    }
}

/// Adds to what was `asked` for all that the plan's program needs to run.
pub fn confine(plan: &mut Plan, asked: Confinement, private: Private, home: &Home) -> Result<()> {
    if is_engine(plan.program_name()) {
        let engine = plan.program_name();
        return Err(Problem::new(format!("the sandbox cannot confine a container of {engine}"))
            .hint(
                "Remove `sandbox`, and limit the container with the engine's own options, such as \
             `--network none` and `--read-only`.",
            ));
    }
    let guarded = Guarded::of(home);
    let resolved = |paths: &[PathBuf]| -> Result<Vec<_>> {
        paths.iter().map(|path| guarded.resolve_grant(path)).collect()
    };
    let mut writable = resolved(&asked.write)?;
    writable.extend(private.home.canonicalize());
    // The server could have put a link to anywhere there, and it can reach that place as it is.
    let is_needed = |path: &PathBuf| {
        let mut folders = path.ancestors().skip(1).filter_map(|it| it.canonicalize().ok());
        !folders.any(|folder| writable.iter().any(|it| folder.starts_with(it)))
    };
    let needed = |paths: Vec<PathBuf>| paths.into_iter().filter(is_needed).collect::<Vec<_>>();

    let mut read = resolved(&needed(asked.read))?;
    for path in needed(runtime::paths(plan)).iter().filter_map(|it| it.canonicalize().ok()) {
        guarded.add_around(path, &mut read);
    }
    read.sort();
    read.dedup_by(|inner, outer| inner.starts_with(outer));
    if plan.title.is_some() {
        // Our own binary, whose file an upgrade may have removed.
        read.push(plan.program.clone());
    }
    let mut write = resolved(&needed(asked.write))?;
    write.extend(DEVICES.map(PathBuf::from).into_iter().filter(|device| device.exists()));
    write.extend([private.home, private.temp.clone()].into_iter().chain(private.data));
    let max_abi = std::env::var("MCPVISOR_LANDLOCK_ABI").ok().and_then(|it| it.parse().ok());
    plan.sandbox = Some(Confinement { read, write, network: asked.network, max_abi });
    plan.temp = Some(private.temp);
    Ok(())
}

/// What no sandbox may reach, by its real paths.
struct Guarded {
    paths: Vec<(&'static str, PathBuf)>,
    user_home: PathBuf,
}

impl Guarded {
    fn of(home: &Home) -> Self {
        let mut paths = Vec::new();
        for (what, path) in
            [("config", home.config()), ("secrets", home.secrets()), ("state", home.state.clone())]
        {
            // A link is guarded as well as its target: replacing either changes what is read.
            paths.extend([
                (what, in_real_folder(&follow_links(&path))),
                (what, in_real_folder(&path)),
            ]);
        }
        Self { paths, user_home: home.user.canonicalize().unwrap_or_else(|_| home.user.clone()) }
    }

    fn overlap(&self, path: &Path) -> Option<&(&'static str, PathBuf)> {
        self.paths
            .iter()
            .find(|(_, guarded)| guarded.starts_with(path) || path.starts_with(guarded))
    }

    fn resolve_grant(&self, path: &Path) -> Result<PathBuf> {
        let real =
            path.canonicalize().cannot(format_args!("grant {} to the sandbox", path.display()));
        let real =
            real.map_err(|it| it.hint("Create it, or take it out of the server's `sandbox`."))?;
        match self.overlap(&real) {
            None => Ok(real),
            Some((what, guarded)) => Err(Problem::new(format!(
                "the sandbox grants {}, which would expose mcpvisor's {what} ({})",
                path.display(),
                guarded.display()
            ))
            .hint("Grant only the folders that the server works in.")),
        }
    }

    /// Adds a runtime's path, less anything in it that is guarded or is the user's home.
    fn add_around(&self, path: PathBuf, paths: &mut Vec<PathBuf>) {
        if path == self.user_home || self.paths.iter().any(|(_, it)| path.starts_with(it)) {
            return;
        }
        if self.overlap(&path).is_none() && !self.user_home.starts_with(&path) {
            return paths.push(path);
        }
        let entries = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        entries.filter(|it| !it.is_symlink()).for_each(|entry| self.add_around(entry, paths));
    }
}

/// `path` with every link before its last component resolved, as far as its folders exist.
fn in_real_folder(path: &Path) -> PathBuf {
    let mut folders = path.ancestors().skip(1);
    let real =
        folders.find_map(|it| Some(it.canonicalize().ok()?.join(path.strip_prefix(it).ok()?)));
    real.unwrap_or_else(|| path.into())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_runtime_s_folder_is_granted_around_what_is_guarded() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for folder in ["lib", "var/other", "var/mcpvisor/state", "user/private"] {
            fs::create_dir_all(root.join(folder)).unwrap();
        }
        let home = Home::under(&root.join("var/mcpvisor"), root.join("user"));
        fs::write(home.secrets(), "").unwrap();
        let mut paths = Vec::new();
        Guarded::of(&home).add_around(root.clone(), &mut paths);
        paths.sort();
        assert_eq!(paths, [root.join("lib"), root.join("var/other")]);
    }
}
