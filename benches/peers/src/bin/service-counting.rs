//! The same program as `service`, with the counting allocator. It serves for the contender that has everything on.

use tracing_timeline::CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator::system();

fn main() {
    peers::service::main();
}
