//! Files from real clusters. They are other people's, so they are not part of the project.

use std::fs;
use std::path::{Path, PathBuf};

use heddle_config::{check, default_queues, read_xml};
use heddle_core::config::Source;
use serde_json::Value;

fn corpus() -> Option<PathBuf> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join("../shared/configs");
    if !directory.exists() {
        eprintln!("skipped: {} does not exist", directory.display());
    }
    directory.exists().then_some(directory)
}

#[test]
fn real_files_get_hadoops_verdict_and_leaves() {
    let Some(directory) = corpus() else { return };
    let index = fs::read_to_string(directory.join("index.json")).unwrap();
    for entry in serde_json::from_str::<Vec<Value>>(&index).unwrap() {
        let name = entry["file"].as_str().unwrap();
        let file = read_xml(&directory.join(name)).unwrap();
        let Some(accepted) = entry["stock_yarn_accepts"].as_bool() else {
            let site = Source { settings: file.properties, queues: default_queues() };
            assert_eq!(check(site, None).errors, [], "{name}");
            continue;
        };
        let report = check(Source { queues: file.properties, ..Source::default() }, None);
        assert_eq!(report.config.is_some(), accepted, "{name}: {:#?}", report.errors);
        assert_eq!(Value::from(report.leaf_queues), entry["leaf_queues"], "{name}");
        if name.contains("stock-default") {
            assert_eq!((file.warnings, report.warnings), (vec![], vec![]));
        }
    }
}
