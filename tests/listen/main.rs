//! The server's end of the live link, and Arm NN's own streams.
