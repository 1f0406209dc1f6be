//! Shell completions and the manual page.

use clap::CommandFactory;

use super::{Cli, output};
use crate::problem::{Context, Result};

pub fn completions(shell: clap_complete::Shell) {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "mcpvisor", &mut script);
    output::bytes(&script);
}

pub fn man() -> Result<()> {
    let mut page = Vec::new();
    clap_mangen::Man::new(Cli::command()).render(&mut page).cannot("render the manual")?;
    output::bytes(&page);
    Ok(())
}
