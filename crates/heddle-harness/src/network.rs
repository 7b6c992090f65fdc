//! Hosts in network namespaces of their own, between which packets can be dropped and delayed.
//!
//! ```text
//!  the test, at .254 -- bridge `near` -- tap -- wirefilter -- vde_switch -- tap -- bridge `far`
//!                        |    |    |                                                |
//!                      hosts, from .1 on                                 a host while it is slow
//! ```
//!
//! nftables drops packets on the bridges. `wirefilter` delays them, since not every kernel has netem.
//! Nothing here has a route to the machine's own network.

use std::io::{self, PipeWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use crate::Process;
use crate::namespace::Namespace;
use crate::wait::block_until;

/// This range is reserved for examples.
const SUBNET: &str = "192.0.2";
/// A replica's gRPC, peer and HTTP ports.
const PORTS: [u16; 3] = [7400, 7401, 7402];
/// At Linux's default of 200 ms, most of a run would be spent waiting for TCP to notice a repair.
const FIRST_RETRANSMISSION: &str = "rto_min 20ms";

/// What is dropped between two hosts. Nobody is told.
#[derive(Clone, Copy, Debug)]
pub enum Cut {
    /// Every packet in one direction.
    Packets { from: usize, to: usize },
    /// The connections that one replica opens to the other's peer port, but not those that it takes.
    Calls { from: usize, to: usize },
}

impl Cut {
    fn rules(self) -> String {
        let drop = |from, to, only: &str| {
            let (from, to) = (address(from), address(to));
            format!("add rule bridge cuts forward ip saddr {from} ip daddr {to} {only} drop\n")
        };
        let [_, peer, _] = PORTS;
        match self {
            Self::Packets { from, to } => drop(from, to, ""),
            Self::Calls { from, to } => {
                drop(from, to, &format!("tcp dport {peer}"))
                    + &drop(to, from, &format!("tcp sport {peer}"))
            }
        }
    }
}

fn address(host: usize) -> String {
    format!("{SUBNET}.{}", host + 1)
}

#[derive(Debug)]
pub struct Network {
    bridges: Namespace,
    hosts: Vec<Namespace>,
    wirefilter: Console,
    _switch: Console,
    _dir: TempDir,
}

impl Network {
    /// Makes a network, and moves this thread into it for good. Only the threads and processes that
    /// it starts afterwards can reach the hosts, so a runtime must be built after this call.
    pub fn enter(hosts: usize) -> Self {
        let bridges = Namespace::enter_new();
        for name in ["near", "far"] {
            // The taps learn no addresses, or packets would follow a host to where it last was.
            bridges.ip(&format!(
                "link add {name} up type bridge
                 tuntap add {name}-tap mode tap
                 link set {name}-tap up master {name}
                 link set {name}-tap type bridge_slave learning off"
            ));
        }
        // Without an address of its own, a bridge's changes as its ports come and go.
        bridges.ip(&format!(
            "link set near address 02:00:00:00:00:fe
             address add {SUBNET}.254/24 dev near"
        ));
        bridges.nft(
            "add table bridge cuts
             add chain bridge cuts forward { type filter hook forward priority 0; }",
        );
        let hosts = (0..hosts).map(|host| Self::add_host(&bridges, host)).collect();

        let dir = tempfile::tempdir().unwrap();
        let socket = dir.path().join("switch");
        let mut switch = bridges.command("vde_switch");
        switch.args(["--hub", "--tap", "far-tap", "--sock"]).arg(&socket);
        let switch = Console::start(&mut switch, &dir.path().join("vde_switch.log"));
        block_until("vde_switch to listen", || socket.join("ctl").exists());
        let mut wirefilter = bridges.command("wirefilter");
        wirefilter.arg("-v").arg(format!("{}:tap://near-tap", socket.display()));
        let wirefilter = Console::start(&mut wirefilter, &dir.path().join("wirefilter.log"));
        Self { bridges, hosts, wirefilter, _switch: switch, _dir: dir }
    }

    fn add_host(bridges: &Namespace, host: usize) -> Namespace {
        let namespace = Namespace::new();
        let (path, address) = (namespace.path(), address(host));
        bridges.ip(&format!("link add host{host} up master near type veth peer eth0 netns {path}"));
        namespace.ip(&format!(
            "link set eth0 up
             address add {address}/24 dev eth0 noprefixroute
             route add {SUBNET}.0/24 dev eth0 {FIRST_RETRANSMISSION}"
        ));
        namespace
    }

    /// The gRPC, peer and HTTP addresses of a host's replica.
    pub(crate) fn addresses(&self, host: usize) -> [String; 3] {
        PORTS.map(|port| format!("{}:{port}", address(host)))
    }

    pub(crate) fn command(&self, host: usize, program: &Path) -> Command {
        self.hosts[host].command(program)
    }

    /// Puts these cuts in the place of any earlier ones, all at one moment.
    pub fn cut(&self, cuts: &[Cut]) {
        let rules = String::from_iter(cuts.iter().map(|cut| cut.rules()));
        self.bridges.nft(&format!("flush chain bridge cuts forward\n{rules}"));
    }

    /// Delays each packet between these hosts and everyone else, by `delay` give or take a quarter.
    pub fn slow_down(&self, hosts: &[usize], delay: Duration) {
        let ms = delay.as_millis();
        self.wirefilter.tell(&format!("delay {ms}+{}", ms / 4));
        self.attach(hosts, "far");
    }

    pub fn speed_up(&self, hosts: &[usize]) {
        self.attach(hosts, "near");
    }

    fn attach(&self, hosts: &[usize], bridge: &str) {
        let moves = hosts.iter().map(|host| format!("link set host{host} master {bridge}\n"));
        self.bridges.ip(&String::from_iter(moves));
    }
}

/// A program that takes commands on its standard input, and ends with it.
#[derive(Debug)]
struct Console {
    process: Process,
    input: PipeWriter,
}

impl Console {
    fn start(command: &mut Command, log: &Path) -> Self {
        let (stdin, input) = io::pipe().unwrap();
        Self { process: Process::spawn_with(command, log, |it| it.stdin(stdin)), input }
    }

    /// Returns once the program has taken the command.
    fn tell(&self, command: &str) {
        let successes = || self.process.log().matches("1000 Success").count();
        let before = successes();
        // It takes whatever one read gives as a command, so the line goes in one write.
        (&self.input).write_all(format!("{command}\n").as_bytes()).unwrap();
        block_until(&format!("{command:?} to succeed"), || successes() > before);
    }
}
