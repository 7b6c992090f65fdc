use std::net::TcpListener;

/// A block of loopback ports that no other test is using, in this process or another.
///
/// Blocks lie below the ephemeral range and the ports of `heddle demo`, so a port stays free while
/// its replica is down.
pub struct Ports {
    base: u16,
    /// The port before the block, held as its lock.
    _lock: TcpListener,
}

impl Ports {
    pub const LEN: u16 = 100;

    pub fn claim() -> Self {
        let bind = |port| TcpListener::bind(("127.0.0.1", port)).ok();
        let claim = |block: u16| {
            let base = 10_000 + block * (Self::LEN + 1) + 1;
            let _lock = bind(base - 1)?;
            (base..base + Self::LEN)
                .all(|port| bind(port).is_some())
                .then_some(Self { base, _lock })
        };
        (0..1_000).find_map(|_| claim(fastrand::u16(..99))).expect("no block of ports is free")
    }

    pub fn base(&self) -> u16 {
        self.base
    }

    pub fn address(&self, offset: u16) -> String {
        assert!(offset < Self::LEN);
        format!("127.0.0.1:{}", self.base + offset)
    }
}
