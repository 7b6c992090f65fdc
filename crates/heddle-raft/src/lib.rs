//! A replicated log on openraft, sled and tonic.
