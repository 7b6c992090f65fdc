//! Cluster files and Hadoop configuration, read into checked types.
