//! Heddle's replicated state and scheduler, free of clocks, disks and networks.
