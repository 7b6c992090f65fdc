//! Guessing which name was meant.

/// The candidate within a few slips of `word`, ignoring case. Longer words are allowed more.
pub fn nearest<T: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = T>) -> Option<T> {
    nearest_within((word.len() / 3).clamp(1, 6), word, candidates)
}

pub(crate) fn nearest_within<T: AsRef<str>>(
    slips: usize,
    word: &str,
    candidates: impl IntoIterator<Item = T>,
) -> Option<T> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref().len().abs_diff(word.len()) <= slips)
        .map(|candidate| {
            (strsim::osa_distance(&word, &candidate.as_ref().to_lowercase()), candidate)
        })
        .filter(|(distance, _)| *distance <= slips)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}
