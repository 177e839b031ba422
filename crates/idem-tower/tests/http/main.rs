//! The layer as clients meet it, on axum and on plain hyper, over HTTP/1 and HTTP/2.

mod capacity;
mod debug;
mod detach;
mod fingerprint;
mod generic;
mod golden;
mod key;
mod layer_order;
mod limits;
mod options;
mod outcome;
mod properties;
mod replay;
mod rig;
mod scope;
mod store;
mod stream;
