//! Measures one round of the service's benchmark, and runs the servers and collectors that it starts.

fn main() {
    peers::service::main();
}
