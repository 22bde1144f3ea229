//! The loop tree, directives and lowered programs of Loopglass.
