//! `export`.

use std::io::Write;

use crate::Failure;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: &Args, _: &mut impl Write) -> Result<(), Failure> {
    Err(Failure::input("`export` is not built yet"))
}
