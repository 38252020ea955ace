//! The packet codec, through its public API.

mod big_endian;
mod captures;
mod damage;
mod decode_errors;
mod encode_errors;
mod fixtures;
mod legacy;
mod round_trip;
mod vectors;
