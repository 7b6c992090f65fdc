//! Generated types and stubs of Heddle's gRPC API.
