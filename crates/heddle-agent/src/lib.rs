//! The native worker and the shell ApplicationMaster.
