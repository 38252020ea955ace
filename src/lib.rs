//! See where a Rust program's time goes.

pub mod packet;
