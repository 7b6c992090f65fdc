//! A Rust client for Heddle that fails over by itself.
