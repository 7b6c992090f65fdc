//! A program that names this crate allocates as a replica does.

/// A busy replica is slower and larger with the C library's allocator, and with mimalloc.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// jemalloc reads this C string when it starts. Threads share one arena, so that each can use what
/// another has freed, and free pages go back to the system within a second. Background threads must
/// stay off, since the launcher needs to be a single thread.
#[expect(unsafe_code, reason = "jemalloc declares the symbol as weak, for programs to define")]
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: &u8 = &c"narenas:1,dirty_decay_ms:1000".to_bytes_with_nul()[0];
