#![no_main]

use heddle_core::LabelExpr;

libfuzzer_sys::fuzz_target!(|text: &str| match text.parse::<LabelExpr>() {
    Ok(expression) => {
        assert!(!expression.partitions().is_empty());
        assert_eq!(expression.to_string().parse(), Ok(expression));
    }
    // A refusal is shown on terminals and kept in logs, so it must not repeat just anything.
    Err(refusal) => {
        assert!(refusal.message.len() < 2_000);
        assert!(!refusal.message.contains(char::is_control), "{:?}", refusal.message);
    }
});
