//! Alibaba's GPU cluster trace. It is other people's data, so it is not part of the project.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use heddle_core::NamedResources;
use heddle_sim::Scenario;

#[test]
fn an_oversubscribed_gpu_cluster_is_kept_full() {
    let traces = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/traces");
    if !traces.exists() {
        return eprintln!("skipped: {} does not exist", traces.display());
    }
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("trace.json");
    let converted = Command::new("python3")
        .args(["to_scenario.py", "openb_node_list_all_node.csv", "openb_pod_list_gpuspec33.csv"])
        .current_dir(traces)
        .stdout(File::create(&path).unwrap())
        .status();
    assert!(converted.unwrap().success());

    let run = Scenario::read(&path).unwrap().run();
    assert_eq!(run.failure, None);
    let state = run.simulation.state();
    assert_eq!(state.audit(), [""; 0]);

    let gpus = |size: &NamedResources| size.named.get("yarn.io/gpu").copied().unwrap_or(0);
    let offered: u64 = state.nodes().map(|node| gpus(&node.spec.capacity)).sum();
    let allocated: u64 = run.containers().map(|container| gpus(&container.size)).sum();
    eprintln!("{allocated} of {offered} GPUs are allocated");
    assert_eq!(offered, 6_212);
    assert!(allocated * 100 >= offered * 95, "{allocated} of {offered} GPUs");
}
