//! A label as `yarn rmadmin -addToClusterNodeLabels` takes it.

use heddle_core::bounds::quote;
use heddle_core::{Label, Partition, Refusal};

/// Reads `NAME` or `NAME(exclusive=false)`.
pub fn parse_label(text: &str) -> Result<Label, Refusal> {
    let malformed = || {
        Refusal::label(format!(
            "{} is not a label: write NAME, NAME(exclusive=true) or NAME(exclusive=false)",
            quote(text)
        ))
    };
    let (name, exclusive) = match text.split_once('(') {
        None => (text, true),
        Some((name, option)) => (name, exclusivity(option).ok_or_else(malformed)?),
    };
    let name: Partition = name.parse()?;
    if name.is_default() {
        return Err(malformed());
    }
    Ok(Label { name, exclusive })
}

fn exclusivity(option: &str) -> Option<bool> {
    let option = option.trim_end().strip_suffix(')')?.to_ascii_lowercase();
    let (key, value) = option.split_once('=')?;
    value.trim().parse().ok().filter(|_| key.trim() == "exclusive")
}
