//! The scenario format: what it can say, and what is wrong with a file that says it badly.

use std::fs;
use std::path::Path;

use heddle_sim::{Run, Scenario};

use crate::support::assert_has;

const NODE: &str = r#"{"add_node": {"id": "n1:1", "memory_mb": 8192, "vcores": 8}}"#;
const APP: &str = r#"{"submit": {"app": "a", "user": "ann", "am": null}}"#;
const ASK: &str =
    r#"{"ask": {"app": "a", "priority": 1, "count": 9, "memory_mb": 1024, "vcores": 1}}"#;

fn run(file: impl AsRef<[u8]>) -> Result<Run, String> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("scenario.json");
    fs::write(&path, file).unwrap();
    let run = Scenario::read(&path).map_err(|error| error.to_string())?.run();
    match &run.failure {
        Some(failure) => Err(failure.to_string()),
        None => Ok(run),
    }
}

fn steps(steps: &[&str]) -> String {
    format!(r#"{{"steps": [{}]}}"#, steps.join(",\n"))
}

fn problem(file: impl AsRef<[u8]>) -> String {
    run(file).err().expect("the scenario should fail")
}

#[test]
fn the_sample_ends_as_the_manual_shows() {
    let sample = "../../cluster-config/scenarios/spot-loss.json";
    let run = Scenario::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join(sample)).unwrap().run();
    assert_eq!((&run.failure, &run.warnings[..]), (&None, &[][..]));
    assert_eq!((run.steps, run.containers().count()), (14, 8));
    let used = run.queue_use().into_iter().map(|row| row.used.memory_mb / 1024);
    assert_eq!(used.collect::<Vec<_>>(), [11, 1, 10, 16, 0, 16]);
    assert_eq!(run.waiting().map(|(app, _)| app).collect::<Vec<_>>(), ["query"]);
}

#[test]
fn steps_can_end_tasks_change_keys_drain_nodes_and_pass_time() {
    let run = run(steps(&[
        NODE,
        APP,
        r#"{"configure": {"yarn.scheduler.capacity.user-limit-factor": 0.5}}"#,
        ASK,
        r#"{"expect": {"app": "a", "containers": 5, "waiting_on": "user_limit"}}"#,
        r#"{"configure": {"yarn.scheduler.capacity.user-limit-factor": ""}}"#,
        r#"{"configure": {"yarn.scheduler.capacity.root.default.capacity": 9}, "refused": true}"#,
        r#"{"complete": {"app": "a", "count": 3}}"#,
        r#"{"drain_node": {"id": "n1", "timeout_seconds": 30}}"#,
        r#"{"wait": {"seconds": 29}}"#,
        r#"{"expect": {"app": "a", "containers": 6, "waiting_on": null}}"#,
        r#"{"wait": {"seconds": 1}}"#,
    ]));
    assert_eq!(run.unwrap().containers().count(), 0);
}

#[test]
fn a_byte_order_mark_and_windows_line_endings_change_nothing() {
    let text = format!("\u{feff}{}", steps(&[NODE, APP, ASK])).replace('\n', "\r\n");
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in [text.into_bytes(), utf16] {
        assert_eq!(run(file).unwrap().containers().count(), 8);
    }
}

#[test]
fn a_file_that_is_no_scenario_is_told_why() {
    for (file, why) in [
        (&b""[..], "is not JSON: EOF"),
        (b"{\"steps\": [],}", "is not JSON: trailing comma at line 1"),
        (b"{\"name\": \"\xe9\"}", "not UTF-8"),
        (b"{}", "needs either `steps`"),
        (br#"{"step": []}"#, "unknown field `step`"),
        (br#"{"steps": [], "properties": {"k": null}}"#, "property k must be a string"),
        (br#"{"steps": [], "queues": "absent.xml"}"#, "absent.xml"),
        (br#"{"config_refused": true}"#, "the configuration is valid"),
        (br#"{"steps": [], "properties": {"heddle.default-queue": 7}}"#, "default-queue = '7'"),
    ] {
        assert_has(&problem(file), why);
    }
}

#[test]
fn a_malformed_step_is_named_by_its_number_and_line() {
    for (step, why) in [
        ("{}", "a step needs one of add_label"),
        (r#"{"addnode": {}}"#, "'addnode' is not one of"),
        (r#"{"finish": {"app": "a"}, "wait": {"seconds": 1}}"#, "need a step each"),
        (r#"{"finish": {"app": "a", "when": 1}}"#, "unknown field `when`"),
        (r#"{"submit": {"app": "a", "user": "ann"}}"#, "missing field `am`"),
        (r#"{"complete": {"app": "a", "count": -1}}"#, "integer `-1`"),
        (r#"{"expect": {"app": "a"}}"#, "nothing to check"),
        (r#"{"expect": {"app": "a", "used_mb": 0}}"#, "'used_mb' is not one of state"),
        (r#"{"expect": {"used_mb": 0}}"#, "needs an `app` or a `queue`"),
        (r#"{"wait": {"seconds": 1}, "refused": true}"#, "cannot be refused"),
    ] {
        let problem = problem(steps(&[NODE, step]));
        ["step 2: ", why, "line 2"].into_iter().for_each(|part| assert_has(&problem, part));
    }
}

#[test]
fn a_step_that_does_not_go_as_written_fails_the_run() {
    for (step, why) in [
        (r#"{"expect": {"app": "a", "containers": 1}}"#, "a has containers 0, not 1"),
        (r#"{"expect": {"queue": "root", "absolute_capacity": 0.9998}}"#, "1.0, not 0.9998"),
        (r#"{"expect": {"queue": "root", "partition": "x", "used_mb": 0}}"#, "unknown label 'x'"),
        (r#"{"finish": {"app": "a"}, "refused": true}"#, "it was accepted"),
        (r#"{"add_label": {"name": "x"}}"#, "it was refused: node labels are off"),
        (r#"{"finish": {"app": "typo"}, "refused": true}"#, "no application 'typo'"),
        (r#"{"complete": {"app": "a", "count": 1}}"#, "only 0 of 1"),
        (r#"{"wait": {"seconds": 99999}}"#, "at most 86400"),
        (
            r#"{"add_node": {"id": "n2:1", "memory_mb": 1, "vcores": 1, "resources": {"gpu": 1}}}"#,
            "'gpu' is not in yarn.resource-types",
        ),
        (NODE, "already been added"),
        (APP, "already been submitted"),
    ] {
        let problem = problem(steps(&[NODE, APP, step]));
        ["step 3 (", why].into_iter().for_each(|part| assert_has(&problem, part));
    }
}

#[test]
fn an_ask_by_an_am_that_has_not_started_says_what_the_am_waits_for() {
    let managed = APP.replace("null", r#"{"memory_mb": 1024, "vcores": 1}"#);
    assert_has(&problem(steps(&[&managed, ASK])), "The cluster has no active node");
}
