//! `listen`.

use std::io::Write;

use crate::Failure;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: &Args, _: &mut impl Write) -> Result<(), Failure> {
    Err(Failure::input("`listen` is not built yet"))
}
