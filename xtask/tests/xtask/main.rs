//! The tasks, run as a user runs them, on small workspaces made for each test.

mod deps;
mod lint;
mod sandbox;
mod test;
