//! The service layer that every front door calls.
