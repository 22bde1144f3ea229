//! Lowers a scheduled loop tree to launches.
