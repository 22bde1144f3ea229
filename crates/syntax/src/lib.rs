//! Reads the Loopglass kernel language into a typed loop tree.
