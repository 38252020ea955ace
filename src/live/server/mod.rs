//! The server's end of the live link.
